//! The pages. They hold no data, and so need no log-in.

use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

macro_rules! embedded {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

/// Each file's name and text. A test fails if one in `assets` is missing here.
static ASSETS: &[(&str, &str)] = embedded! {
    "api.js" "app.css" "app.js" "charts.js" "chat.css" "chat.js" "composer.js" "conversations.js" "dom.js"
    "format.js" "forms.js" "frame.css" "icon.svg" "icons.js" "index.html" "jobs.js" "live.js" "login.js"
    "logs.js" "markdown.js" "memory.js" "overview.js" "pages.css" "people.js" "scopes.js" "settings.js"
    "setup.js" "skills.js" "trail.js" "transcript.js" "widgets.js"
};

pub(super) fn find(head: &Parts) -> Option<Response> {
    let wanted = match (&head.method, head.uri.path()) {
        (&Method::GET | &Method::HEAD, "/") => "index.html",
        (&Method::GET | &Method::HEAD, path) => path.strip_prefix("/assets/")?,
        _ => return None,
    };
    let (_, text) = ASSETS.iter().find(|(name, _)| *name == wanted)?;
    let kind = match wanted.rsplit_once('.')?.1 {
        "html" => "text/html",
        "css" => "text/css",
        "js" => "text/javascript",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], *text).into_response())
}
