//! Gzip for bodies and answers, off the async threads.

use std::io::{Read, Write};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::Problem;
use super::gate::Memory;

/// A smaller answer fits a few packets as it is.
pub const MIN_COMPRESSED_BYTES: u64 = 4 << 10;

static INFLATING: Semaphore = Semaphore::const_new(2);
static DEFLATING: Semaphore = Semaphore::const_new(4);

/// Unpacks a body. What it unpacks to counts against the same limits as a plain one.
pub async fn inflate(packed: Vec<u8>, mut memory: Memory) -> Result<(Vec<u8>, Memory), Problem> {
    let turn = INFLATING.acquire().await;
    let work = spawn_blocking(move || {
        let _held = turn;
        let (mut decoder, mut bytes, mut chunk) = (MultiGzDecoder::new(&packed[..]), Vec::new(), [0; 32 << 10]);
        loop {
            match decoder.read(&mut chunk) {
                Ok(0) => return Ok((bytes, memory)),
                Ok(count) => memory.append(&mut bytes, &chunk[..count])?,
                Err(error) => {
                    let cause = format!("the body is not whole gzip: {error}");
                    let remedy = "compress it with gzip, or send no Content-Encoding";
                    return Err(Problem::new(StatusCode::BAD_REQUEST, "malformed_gzip", &cause, remedy));
                }
            }
        }
    });
    work.await.unwrap_or_else(|_| Err(Problem::internal("unpacking the body failed")))
}

/// Packs an answer, unless so many are being packed that it would have to wait.
pub async fn deflate(answer: Bytes) -> Option<Bytes> {
    let turn = DEFLATING.try_acquire().ok()?;
    let work = spawn_blocking(move || {
        let _held = turn;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&answer).and_then(|()| encoder.finish())
    });
    Some(work.await.ok()?.ok()?.into())
}

pub fn is_accepted(headers: &HeaderMap) -> bool {
    let values = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|offer| {
        let (name, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let weight = weight.split_once('=').and_then(|(_, number)| number.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    })
}
