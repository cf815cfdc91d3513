//! The scheduler, against real apiservers and against stock.

mod config;
mod contention;
mod differential;
mod faults;
mod pending;
mod scene;
mod volumes;
