//! Errors as RFC 9457 problem details.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use swarmfit_solver::{Error, InputError};

/// The answer to a request that failed.
#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    error: Box<InputError>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, cause: &str, remedy: &str) -> Self {
        Self { status, error: Box::new(InputError::new(code, cause, remedy)) }
    }

    pub fn internal(cause: &str) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", cause, "report it, with the request")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(error) if ["malformed_json", "not_text"].contains(&error.code) => {
                Self { status: StatusCode::BAD_REQUEST, error }
            }
            Error::Input(error) => Self { status: StatusCode::UNPROCESSABLE_ENTITY, error },
            Error::Backend { .. } => Self::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "backend_unavailable",
                &error.to_string(),
                "use auto or cpu",
            ),
            other => Self::internal(&other.to_string()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, error } = self;
        let mut body = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": error.to_string(),
            "code": error.code,
            "remedy": error.remedy,
        });
        if let (Some(line), Some(column)) = (error.line, error.column.and_then(|column| column.parse::<u64>().ok())) {
            body["line"] = line.into();
            body["column"] = column.into();
        }
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], format!("{body}\n")).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
