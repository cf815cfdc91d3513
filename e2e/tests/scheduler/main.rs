//! The scheduler, against real apiservers and against stock.

mod differential;
mod faults;
mod pending;
mod scene;
