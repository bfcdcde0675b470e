//! A record as it is: bytes with a content type.

use std::borrow::Cow;

use filbert_protocol::{Data, Plain, Result};
use serde::{Deserialize, Serialize};

/// The bytes of a record, and their content type. A `Catalog<Document>` reads any record, and gives back exactly what
/// was written, by whichever client.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// use filbert_client::Document;
///
/// let records = client.catalog::<Document>("records");
/// records.put("F1", &Document::of_type("<eml/>\n", "application/eml+xml")?).await?;
/// let document = records.get("F1").await?.expect("it was just put");
/// assert_eq!((&*document.content(), document.content_type()), (&b"<eml/>\n"[..], "application/eml+xml"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Document(pub(crate) Data);

impl Document {
    /// JSON if the content is that, or else text, or else bytes.
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        Self(Data::document(content.as_ref()))
    }

    /// A document of this type. Other clients read it as JSON, a string or bytes, by that type.
    ///
    /// # Errors
    /// The type is malformed, or is one of JSON and the content is not.
    pub fn of_type(content: impl AsRef<[u8]>, content_type: &str) -> Result<Self> {
        Data::document_of_type(content.as_ref(), content_type).map(Self)
    }

    /// Its bytes. A bare number or boolean gives its JSON, and a value in another language's own format its serialized form.
    pub fn content(&self) -> Cow<'_, [u8]> {
        let json = match self.0.plain() {
            Some(Plain::Json(text) | Plain::Text(text)) => return text.as_bytes().into(),
            Some(Plain::Bytes(bytes)) => return bytes.into(),
            None => return self.0.as_bytes().into(),
            Some(Plain::Bool(flag)) => serde_json::to_vec(&flag),
            Some(Plain::I8(number)) => serde_json::to_vec(&number),
            Some(Plain::I16(number)) => serde_json::to_vec(&number),
            Some(Plain::I32(number)) => serde_json::to_vec(&number),
            Some(Plain::I64(number)) => serde_json::to_vec(&number),
            Some(Plain::F32(number)) => serde_json::to_vec(&number),
            Some(Plain::F64(number)) => serde_json::to_vec(&number),
        };
        json.expect("a number has a form in JSON").into()
    }

    /// The type that it was given, or else the one that its content implies.
    pub fn content_type(&self) -> &str {
        self.0.content_type()
    }

    #[doc(hidden)]
    pub fn data(&self) -> &Data {
        &self.0
    }

    #[doc(hidden)]
    pub fn from_data(data: Data) -> Self {
        Self(data)
    }
}
