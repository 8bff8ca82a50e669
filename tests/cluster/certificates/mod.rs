//! Certificates, with the API server as the judge of whether one is accepted.

mod hooks;
mod renewal;
mod scene;
mod why;
