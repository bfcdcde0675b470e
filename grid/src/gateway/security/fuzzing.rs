use super::users::Users;

pub(crate) fn users(bytes: &[u8]) {
    _ = str::from_utf8(bytes).map(Users::parse);
}
