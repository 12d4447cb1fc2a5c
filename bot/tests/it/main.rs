//! The built binary, as its users meet it.

mod action;
mod cloud;
mod editor;
mod pull_requests;
mod service;
mod stack;
