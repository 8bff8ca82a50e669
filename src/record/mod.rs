//! What bookend remembers in the cluster between runs, and the lock on it.

mod format;
mod lock;
mod store;

pub use self::{
    format::{
        Carried, Conversion, Created, Finalizer, Installed, LastReport, PreviousValue, Record, Replaced, Retirement,
        Serving,
    },
    lock::Lock,
    store::Store,
};
