//! A batch of jobs to predict, in one JSON document.

use std::str::FromStr;

use super::entry::{List, Purpose};
use super::{TraceOptions, finished, read_list};
use crate::backend::Backend;
use crate::formats::json::Json;
use crate::formats::members::scalar;
use crate::formats::source::Source;
use crate::predict::{MAX_ATTRIBUTES, PastJob, Submission};
use crate::{InputError, Result};

/// The document `{"jobs": [...], "history": [...], "options": {...}}`, of which only `jobs` is needed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PredictionRequest {
    /// The jobs to predict.
    pub jobs: Vec<Submission>,
    /// Finished jobs to learn from first.
    pub history: Vec<PastJob>,
    /// The extra fields that are features.
    pub attributes: Vec<String>,
    /// Where the trees are evaluated.
    pub backend: Backend,
    /// Such as jobs left out of the history.
    pub warnings: Vec<String>,
}

impl PredictionRequest {
    /// Reads a request from UTF-8. If a trained model will answer it, pass that model's attributes.
    pub fn from_json(bytes: Vec<u8>, model_attributes: Option<&[String]>) -> Result<Self> {
        let source = Source::from_request(bytes)?;
        let document = Json::parse(&source)?;
        let [jobs, history, options] = document.members(["jobs", "history", "options"])?;
        let options = options.map(|options| options.members(["backend", "features", "date_order"])).transpose()?;
        let [backend, features, date_order] = options.unwrap_or_default();
        let reading = TraceOptions {
            attributes: attributes(features, model_attributes)?,
            date_order: scalar(date_order, FromStr::from_str)?,
        };
        let read = |list, purpose| read_list(List::Json(list), purpose, &reading).map(|lines| lines.value);
        let jobs = read(jobs.ok_or_else(|| document.missing("jobs"))?, Purpose::Predict)?;
        let (history, warnings) =
            finished(history.map(|list| read(list, Purpose::History)).transpose()?.unwrap_or_default());
        Ok(Self {
            jobs: jobs.into_iter().map(|line| line.submission).collect(),
            history,
            attributes: reading.attributes,
            backend: scalar(backend, FromStr::from_str)?.unwrap_or_default(),
            warnings,
        })
    }
}

fn attributes(features: Option<Json>, of_model: Option<&[String]>) -> Result<Vec<String>> {
    let Some(list) = features else { return Ok(of_model.unwrap_or_default().to_vec()) };
    let names = list.elements("extra features", MAX_ATTRIBUTES)?.into_iter().map(|name| Ok(name.text()?.into_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    match of_model {
        Some(of_model) if of_model != names => {
            let cause = format!("the model was trained with the features {of_model:?}");
            Err(list.error(InputError::new("invalid_feature", cause, "leave features out")))
        }
        _ => Ok(names),
    }
}
