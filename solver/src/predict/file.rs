//! The model file: a magic string, a version, the body's length and CRC-32, then the body in postcard's format.

use super::predictor::Model;
use super::{MAX_ATTRIBUTES, Predictor};
use crate::{InputError, Result};

const MAGIC: &[u8; 16] = b"swarmfit model\r\n";
/// Raise it with any change to the stored types, the keys or the features.
const VERSION: u32 = 1;

impl Predictor {
    /// The contents of a model file. Equal predictors give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_extend(&*self.model, Vec::new()).expect("every collection knows its length");
        let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
        [MAGIC, &VERSION.to_le_bytes()[..], &length.to_le_bytes(), &checksum.to_le_bytes(), &body].concat()
    }

    /// Reads a model file's contents, and refuses any that are cut short, altered or unsafe to evaluate.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let model: Model = postcard::from_bytes(body(bytes)?).map_err(|_| corrupt("its contents cannot be decoded"))?;
        if model.attributes.len() > MAX_ATTRIBUTES {
            return Err(corrupt("it has too many features").into());
        }
        model
            .estimators
            .iter()
            .try_for_each(|estimator| estimator.validate(model.attributes.len()))
            .map_err(corrupt)?;
        let mut predictor = Self::default();
        *predictor.model_mut() = model;
        Ok(predictor)
    }
}

fn body(bytes: &[u8]) -> Result<&[u8], InputError> {
    let cut_short = || corrupt("it is cut short");
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        let other =
            InputError::new("not_a_model", "this is not a swarmfit model", "make one with `swarmfit predict train`");
        return Err(if MAGIC.starts_with(bytes) { cut_short() } else { other });
    };
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let version = u32::from_le_bytes(*version);
    if version != VERSION {
        let cause = format!("the model has format version {version}, and this swarmfit reads version {VERSION}");
        return Err(InputError::new("unsupported_version", cause, "use the swarmfit that wrote it, or train it again"));
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let (checksum, body) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let length = u64::from_le_bytes(*length);
    if (body.len() as u64) < length {
        return Err(cut_short());
    }
    if body.len() as u64 != length || crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(corrupt("its checksum does not match"));
    }
    Ok(body)
}

fn corrupt(why: &str) -> InputError {
    InputError::new("corrupt_model", format!("the model is damaged: {why}"), "copy it again, or train a new one")
}
