//! The dashboard, in headless Chromium. `chromedriver` must be on `PATH`.

mod access;
mod actions;
mod browser;
mod live;
mod pages;
mod records;
mod scene;
mod site;
mod text;
