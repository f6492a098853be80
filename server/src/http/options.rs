//! The options of `report` and `convert`, as the parameters of a URL.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::exchange::Parameters;
use crate::failure::Failure;
use crate::report::ReportOptions;
use crate::save::Save;

#[derive(Default)]
pub struct Options {
    pub report: ReportOptions,
    pub save: Save,
    pub by_thread: bool,
}

impl<S: Send + Sync> FromRequestParts<S> for Options {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let Parameters::<Vec<(String, String)>>(parameters) =
            Parameters::from_request_parts(parts, state).await?;
        let mut options = Self::default();
        for (name, value) in parameters {
            let wrong =
                |cause| Failure::Usage(format!("The parameter {name:?} is wrong: {cause}."));
            options.set(&name, value).map_err(wrong)?;
        }
        Ok(options)
    }
}

impl Options {
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let (report, count) = (&mut self.report, value.parse().map_err(|_| "it must be a count"));
        match name {
            "token" => {}
            "top" => report.top = Some(count?),
            "tree" => report.calls.tree = parse_switch(&value)?,
            "invert" => report.calls.invert = parse_switch(&value)?,
            "all-frames" => report.calls.all_frames = parse_switch(&value)?,
            "lines" => report.calls.lines = Some(count?),
            "function" => report.calls.function = Some(value),
            "assembly" => report.assembly = parse_switch(&value)?,
            "slices" => report.slices = parse_switch(&value)?,
            "timeline" => report.timeline = parse_switch(&value)?,
            "to" => self.save.to = value,
            "by-thread" => self.by_thread = parse_switch(&value)?,
            "redact" => self.save.redact = parse_switch(&value)?,
            "with-arguments" => self.save.with_arguments = parse_switch(&value)?,
            "with-source" => self.save.source = parse_switch(&value)?,
            _ => report.selection.set(name, value)?,
        }
        Ok(())
    }
}

/// Strict, since `with-source=no` must not give source away.
pub fn parse_switch(value: &str) -> Result<bool, &'static str> {
    match value {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("it must be true or false"),
    }
}
