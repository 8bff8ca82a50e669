//! All that a draft says.

mod notes;
pub mod preface;

pub use self::notes::*;
