//! The built binary, as its users meet it.

mod action;
mod cloud;
mod editor;
mod first_use;
mod live_check;
mod manual;
mod pull_requests;
mod service;
mod stack;
