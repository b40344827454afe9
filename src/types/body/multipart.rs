//! `multipart/form-data` (RFC 7578) that can be sent again, byte for byte.

use std::fmt;
use std::path::PathBuf;

use bytes::{Bytes, BytesMut};
use http::HeaderValue;
use mime::Mime;

use super::{Body, FileRef, Piece, digest_of};
use crate::types::invalid::BadRequest;

/// A multipart form for [`RequestBuilder::multipart`](crate::RequestBuilder::multipart).
///
/// ```
/// use onceward::{Multipart, Part};
///
/// let form = Multipart::new()
///     .text("purpose", "dispute_evidence")
///     .part("file", Part::file("receipt.pdf").mime_str("application/pdf"));
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Multipart {
    parts: Vec<(String, Part)>,
}

/// One field of a [`Multipart`] form.
#[derive(Clone)]
#[must_use]
pub struct Part {
    content: Content,
    file_name: Option<String>,
    mime: Option<String>,
}

#[derive(Clone)]
enum Content {
    Bytes(Bytes),
    File(PathBuf),
}

impl Multipart {
    /// A form with no fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a text field.
    pub fn text(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.part(name, Part::bytes(value.into()))
    }

    /// Adds a file, as [`Part::file`] does.
    pub fn file(self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.part(name, Part::file(path))
    }

    /// Adds a field with its own file name or media type.
    pub fn part(mut self, name: impl Into<String>, part: Part) -> Self {
        self.parts.push((name.into(), part));
        self
    }

    /// The body and its `Content-Type`.
    pub(crate) async fn encode(self) -> Result<(Body, HeaderValue), BadRequest> {
        let mut fields = Vec::new();
        for (name, part) in self.parts {
            let head = Piece::Bytes(part.head(&name)?.into());
            let content = match part.content {
                Content::Bytes(bytes) => Piece::Bytes(bytes),
                Content::File(path) => {
                    Piece::File(FileRef::measure(&path).await.map_err(BadRequest::from_display)?)
                }
            };
            fields.push([head, content]);
        }
        // A digest of the fields cannot occur in them, and is the same after a restart.
        let boundary = hex::encode(&digest_of(fields.as_flattened()).0[..20]);
        let mut pieces = Vec::new();
        let mut text = BytesMut::new();
        for field in fields {
            text.extend_from_slice(format!("--{boundary}\r\n").as_bytes());
            for piece in field {
                match piece {
                    Piece::Bytes(bytes) => text.extend_from_slice(&bytes),
                    file @ Piece::File(_) => {
                        pieces.extend([Piece::Bytes(text.split().freeze()), file])
                    }
                }
            }
            text.extend_from_slice(b"\r\n");
        }
        text.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
        let body = if pieces.is_empty() {
            Body::Bytes(text.freeze())
        } else {
            pieces.push(Piece::Bytes(text.freeze()));
            Body::Pieces(pieces)
        };
        let content_type = format!("multipart/form-data; boundary={boundary}");
        Ok((body, content_type.try_into().map_err(BadRequest::from_display)?))
    }
}

impl Part {
    /// A field held in memory.
    pub fn bytes(bytes: impl Into<Bytes>) -> Self {
        Self { content: Content::Bytes(bytes.into()), file_name: None, mime: None }
    }

    /// A field read from disk for each attempt. It takes the file's name, and the type
    /// `application/octet-stream`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let file_name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Self {
            content: Content::File(path),
            file_name,
            mime: Some(mime::APPLICATION_OCTET_STREAM.to_string()),
        }
    }

    /// Sets the file name that the server sees.
    pub fn file_name(self, name: impl Into<String>) -> Self {
        Self { file_name: Some(name.into()), ..self }
    }

    /// Sets the media type. A malformed one fails the call before anything is sent.
    pub fn mime_str(self, mime: &str) -> Self {
        Self { mime: Some(mime.to_owned()), ..self }
    }

    fn head(&self, name: &str) -> Result<String, BadRequest> {
        let mut head = format!("Content-Disposition: form-data; name=\"{}\"", escape(name));
        if let Some(file_name) = &self.file_name {
            head += &format!("; filename=\"{}\"", escape(file_name));
        }
        if let Some(text) = &self.mime {
            let mime: Mime = text
                .parse()
                .map_err(|_| BadRequest::new(format!("{text:?} is not a media type")))?;
            head += &format!("\r\nContent-Type: {mime}");
        }
        Ok(head + "\r\n\r\n")
    }
}

/// As browsers do, but for the backslash, which some servers read as an escape.
fn escape(name: &str) -> String {
    name.replace('\\', "\\\\").replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A")
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").field("file_name", &self.file_name).finish_non_exhaustive()
    }
}
