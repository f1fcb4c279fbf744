//! axum's extractors, refusing with an [`ApiError`].

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ApiError;
use crate::domain::TooDeep;

/// Takes any `Content-Type`, since `curl -d` sends a form's.
pub(crate) struct Json<T>(pub(crate) T);
/// The body may be empty.
pub(crate) struct MaybeJson<T>(pub(crate) Option<T>);
pub(crate) struct Query<T>(pub(crate) T);
pub(crate) struct Path<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let MaybeJson(body) = MaybeJson::from_request(request, state).await?;
        body.map(Self).ok_or_else(|| ApiError::bad_request("The body is empty. Send a JSON object."))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for MaybeJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let body = Bytes::from_request(request, state).await.map_err(|refusal| match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let problem = "A body may have 10 MB for the API, and 1 MiB on the dashboard's own routes. Send less at once.";
                ApiError::new(status, "body_too_large", problem)
            }
            _ => ApiError::bad_request(refusal.body_text()),
        })?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let parsed = (!text.trim_ascii().is_empty()).then(|| axum::Json::<T>::from_bytes(text)).transpose();
        let parsed = parsed.map_err(|refusal| match TooDeep::find(text) {
            Some(problem) => ApiError::bad_request(format!("{problem}.")),
            None => ApiError::bad_request(refusal.body_text()),
        })?;
        Ok(Self(parsed.map(|json| json.0)))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let parsed = axum::extract::Query::try_from_uri(&head.uri);
        parsed.map(|query| Self(query.0)).map_err(|refusal| ApiError::bad_request(refusal.body_text()))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let parsed = axum::extract::Path::from_request_parts(head, state).await;
        parsed.map(|path| Self(path.0)).map_err(|refusal| ApiError::bad_request(refusal.body_text()))
    }
}
