//! pprof's protobuf. Its tables come in any order, and the strings usually last, so the file is held
//! in memory and walked twice: once for the tables, and once for the samples.

mod stacks;

use std::borrow::Cow;
use std::io::Read;

use flamewatch_profile::{Builder, Metric, Profile, Tag};
use hashbrown::HashMap;
use prost::Message;

use self::stacks::Stacks;
use crate::build::totals::Totals;
use crate::error::{ImportError, Result};
use crate::input::decimal::Decimal;
use crate::input::time;
use crate::limits;
use crate::pprof::schema::{self, Fault, Label, Sample, Value, ValueType, field, next_field};
use crate::pprof::units;

/// There is no magic number. So every field must be of its type, and some must be telling.
pub(crate) fn recognise(mut head: &[u8]) -> bool {
    let is_binary = head.iter().any(|&byte| byte < b'\t');
    let mut evidence = 0;
    loop {
        evidence += match next_field(&mut head) {
            Ok((field::SAMPLE_TYPE | field::PERIOD_TYPE, Value::Bytes(bytes))) => {
                let is_type = ValueType::decode(bytes).is_ok_and(|it| it.name > 0);
                if is_type { 8 } else { 0 }
            }
            Ok((field::STRING, Value::Bytes([]))) => 7,
            Ok((field::SAMPLE..=field::STRING | field::COMMENT, Value::Bytes(_))) => 1,
            Ok((field::DROP_FRAMES..=field::DOC_URL, Value::Number(_))) => 0,
            Err(Fault::CutOff) => return is_binary && evidence >= 8,
            // Enough has made sense for this to be a damaged profile.
            _ => return is_binary && evidence >= 16,
        };
    }
}

pub(crate) fn read(input: &mut dyn Read) -> Result<Profile> {
    let bytes = limits::PART.read_all(input)?;
    let (mut totals, mut tables) = (Totals::new("pprof"), Tables::default());
    let result = each_field(&bytes, |number, value| tables.add(number, value));
    let result = result.and_then(|()| tables.check_strings());
    let has_names = tables.strings.len() > 1 && !tables.types.is_empty();
    let ending = match result {
        Err(ImportError::CutOff { .. }) if has_names => result,
        _ => Ok(result?),
    };
    if !has_names {
        return Err(ImportError::CutOff { place: format!("at byte {}", bytes.len()) });
    }
    tables.describe(&mut totals.builder);

    let factors = tables.add_columns(&mut totals);
    let (mut stacks, mut sample) = (Stacks::new(&tables, &mut totals.builder), Sample::default());
    let result = each_field(&bytes, |number, value| {
        let (field::SAMPLE, Value::Bytes(bytes)) = (number, value) else { return Ok(()) };
        let builder = &mut totals.builder;
        sample.clear();
        if sample.merge(bytes).is_err() || sample.values.len() != factors.len() {
            builder.warn("skipped_rows", 1, || {
                "Samples without one value for each sample type were left out.".into()
            });
            return Ok(());
        }
        let stack = stacks.stack(builder, &sample.leaf_first);
        let tags = sample.labels.iter().map(|label| tables.tag(builder, label)).collect();
        let tags = builder.tags(tags);
        let values = sample.values.iter().zip(&factors).map(|(&n, factor)| i128::from(n) * factor);
        // The last column, if there is one more, counts the samples.
        totals.add_row(stack, tags, values.chain([1]))
    });
    match result {
        Ok(()) | Err(ImportError::CutOff { .. }) => {
            totals.finish(ending, "the pprof profile has no samples")
        }
        Err(error) => Err(error),
    }
}

fn each_field<'a>(
    bytes: &'a [u8],
    mut visit: impl FnMut(u32, Value<'a>) -> Result<()>,
) -> Result<()> {
    let mut rest = bytes;
    while !rest.is_empty() {
        let offset = bytes.len() - rest.len();
        let (number, value) = next_field(&mut rest).map_err(|fault| {
            let place = format!("in the field at byte {offset}");
            match fault {
                Fault::CutOff => ImportError::CutOff { place },
                Fault::Malformed => {
                    ImportError::Damaged { place, cause: "it is not protobuf".into() }
                }
            }
        })?;
        if let (field::SAMPLE | field::LOCATION | field::COMMENT, Value::Bytes(bytes)) =
            (number, &value)
        {
            limits::PPROF_MESSAGE.check(bytes.len())?;
        }
        visit(number, value)?;
    }
    Ok(())
}

#[derive(Default)]
struct Tables<'a> {
    strings: Vec<&'a [u8]>,
    types: Vec<ValueType>,
    period_type: ValueType,
    comments: Vec<u64>,
    /// The fields that are one number, by field.
    numbers: [u64; field::DOC_URL as usize],
    mappings: HashMap<u64, schema::Mapping>,
    locations: HashMap<u64, schema::Location>,
    functions: HashMap<u64, schema::Function>,
    main_program: Option<u64>,
}

impl<'a> Tables<'a> {
    fn add(&mut self, number: u32, value: Value<'a>) -> Result<()> {
        match (number, value) {
            (field::STRING, Value::Bytes(bytes)) => {
                self.strings.push(bytes);
                limits::PPROF_STRINGS.check(self.strings.len())?;
            }
            (field::SAMPLE_TYPE, Value::Bytes(bytes)) => {
                self.types.push(decode(bytes, "a sample type")?);
                limits::METRICS.check(self.types.len())?;
            }
            (field::PERIOD_TYPE, Value::Bytes(bytes)) => {
                self.period_type = decode(bytes, "the period's type")?;
            }
            (field::MAPPING, Value::Bytes(bytes)) => {
                let mapping: schema::Mapping = decode(bytes, "a mapping")?;
                self.main_program.get_or_insert(mapping.path);
                self.mappings.insert(mapping.id, mapping);
            }
            (field::LOCATION, Value::Bytes(bytes)) => {
                let location: schema::Location = decode(bytes, "a location")?;
                self.locations.insert(location.id, location);
            }
            (field::FUNCTION, Value::Bytes(bytes)) => {
                let function: schema::Function = decode(bytes, "a function")?;
                self.functions.insert(function.id, function);
            }
            (field::COMMENT, Value::Number(comment)) => self.comments.push(comment),
            (field::COMMENT, Value::Bytes(mut packed)) => {
                let next = || prost::encoding::decode_varint(&mut packed).ok();
                self.comments.extend(std::iter::from_fn(next));
            }
            (..field::DOC_URL, Value::Number(value)) => self.numbers[number as usize] = value,
            _ => {}
        }
        Ok(())
    }

    /// The strings usually come last, so a cut between two fields takes some that others name.
    fn check_strings(&self) -> Result<()> {
        let functions = self.functions.values().flat_map(|it| [it.name, it.file]);
        let types = self.types.iter().flat_map(|it| [it.name, it.unit]);
        let mut named = functions.chain(types).chain(self.mappings.values().map(|it| it.path));
        match named.any(|index| index >= self.strings.len() as u64) {
            true => Err(ImportError::CutOff { place: "in its table of strings".into() }),
            false => Ok(()),
        }
    }

    /// Empty if the table lacks it.
    fn string(&self, index: u64) -> Cow<'a, str> {
        let bytes = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        String::from_utf8_lossy(bytes.copied().unwrap_or_default())
    }

    fn number(&self, field: u32) -> u64 {
        self.numbers[field as usize]
    }

    fn describe(&self, builder: &mut Builder) {
        const MAX_COMMENTS: usize = 50;
        let meta = builder.meta();
        meta.product = self.string(self.main_program.unwrap_or(0)).into();
        meta.wall_clock_offset = time::checked(self.number(field::START)).filter(|&it| it > 0);
        if let milliseconds @ 1.. = self.number(field::DURATION) as i64 / 1_000_000 {
            meta.facts.push(("Duration".into(), format!("{} s", Decimal(milliseconds, 3))));
        }
        if let period @ 2.. = self.number(field::PERIOD) as i64 {
            let period = match &*self.string(self.period_type.unit) {
                Metric::NANOSECONDS => format!("{} ms", Decimal(period, 6)),
                unit => format!("{period} {unit}"),
            };
            meta.facts.push(("Sampled every".into(), period));
        }
        let comments = self.comments.iter().take(MAX_COMMENTS);
        meta.facts.extend(comments.map(|&comment| ("Comment".into(), self.string(comment).into())));
    }

    /// Returns what each sample type's values must be multiplied by.
    fn add_columns(&self, totals: &mut Totals) -> Vec<i128> {
        let wanted = self.string(self.number(field::DEFAULT_TYPE));
        let default = self.types.iter().position(|it| self.string(it.name) == wanted);
        let mut factors = Vec::new();
        for (column, ValueType { name, unit }) in self.types.iter().enumerate() {
            let name = Some(self.string(*name)).filter(|name| !name.is_empty());
            let name = name.unwrap_or("weight".into());
            let unit = units::read(&name, &self.string(*unit));
            let metric = totals.add_column(&name, &unit.name);
            totals.builder.widen_metric(metric, unit.decimals);
            if default.is_none_or(|default| default == column) {
                totals.builder.meta().default_metric = metric;
            }
            factors.push(unit.factor);
        }
        if totals.builder.profile().metric_named(Metric::SAMPLES).is_none() {
            totals.add_column(Metric::SAMPLES, Metric::SAMPLES);
        }
        factors
    }

    fn tag(&self, builder: &mut Builder, label: &Label) -> Tag {
        let key = self.string(label.key);
        let value = match self.string(label.unit) {
            _ if label.text != 0 => self.string(label.text),
            unit if unit.is_empty() || unit == key => label.number.to_string().into(),
            unit => format!("{} {unit}", label.number).into(),
        };
        Tag { key: builder.string(&key), value: builder.string(&value) }
    }
}

fn decode<T: Message + Default>(bytes: &[u8], what: &str) -> Result<T> {
    T::decode(bytes).map_err(|error| ImportError::Damaged {
        place: format!("in {what}"),
        cause: error.to_string(),
    })
}
