//! How an error of the grid becomes an HTTP response.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use filbert::{Error, ErrorKind};

pub(super) type ApiResult<T> = Result<Json<T>, ApiError>;

pub(super) struct ApiError(Error);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let text = format!("{}\n", self.0);
        match self.0.kind() {
            ErrorKind::Denied => {
                let headers = [(header::WWW_AUTHENTICATE, "Basic realm=\"filbert\""), (header::CONNECTION, "close")];
                (StatusCode::UNAUTHORIZED, headers, text).into_response()
            }
            ErrorKind::Forbidden => (StatusCode::FORBIDDEN, text).into_response(),
            ErrorKind::Invalid | ErrorKind::Unsupported | ErrorKind::Encoding => {
                (StatusCode::BAD_REQUEST, text).into_response()
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, text).into_response(),
        }
    }
}
