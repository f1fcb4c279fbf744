//! The pages, which `build.rs` lists from `assets`. They hold no data, and so need no log-in.

use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

/// Each file's name, media type and text.
static ASSETS: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub(super) fn find(head: &Parts) -> Option<Response> {
    let wanted = match (&head.method, head.uri.path()) {
        (&Method::GET | &Method::HEAD, "/") => "index.html",
        (&Method::GET | &Method::HEAD, path) => path.strip_prefix("/assets/")?,
        _ => return None,
    };
    let (_, kind, text) = ASSETS.iter().find(|(name, ..)| *name == wanted)?;
    Some(([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], *text).into_response())
}
