//! pprof's protobuf schema, by its field numbers. A string is an index into the string table.

use prost::encoding::decode_varint;

use crate::input::protobuf::messages;

/// The fields of the outermost message, which is read and written a field at a time.
pub(crate) mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const DROP_FRAMES: u32 = 7;
    pub const KEEP_FRAMES: u32 = 8;
    pub const START: u32 = 9;
    pub const DURATION: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    pub const DEFAULT_TYPE: u32 = 14;
    pub const DOC_URL: u32 = 15;
}

messages! {
    ValueType {
        name: u64 = (uint64, tag = "1"),
        unit: u64 = (uint64, tag = "2"),
    }
    Sample {
        leaf_first: Vec<u64> = (uint64, repeated, tag = "1"),
        values: Vec<i64> = (int64, repeated, tag = "2"),
        labels: Vec<Label> = (message, repeated, tag = "3"),
    }
    Label {
        key: u64 = (uint64, tag = "1"),
        text: u64 = (uint64, tag = "2"),
        number: i64 = (int64, tag = "3"),
        unit: u64 = (uint64, tag = "4"),
    }
    Mapping {
        id: u64 = (uint64, tag = "1"),
        start: u64 = (uint64, tag = "2"),
        limit: u64 = (uint64, tag = "3"),
        file_offset: u64 = (uint64, tag = "4"),
        path: u64 = (uint64, tag = "5"),
        build_id: u64 = (uint64, tag = "6"),
        has_functions: bool = (bool, tag = "7"),
    }
    Location {
        id: u64 = (uint64, tag = "1"),
        mapping: u64 = (uint64, tag = "2"),
        address: u64 = (uint64, tag = "3"),
        innermost_first: Vec<Line> = (message, repeated, tag = "4"),
    }
    Line {
        function: u64 = (uint64, tag = "1"),
        line: i64 = (int64, tag = "2"),
        column: i64 = (int64, tag = "3"),
    }
    Function {
        id: u64 = (uint64, tag = "1"),
        name: u64 = (uint64, tag = "2"),
        symbol: u64 = (uint64, tag = "3"),
        file: u64 = (uint64, tag = "4"),
        start_line: i64 = (int64, tag = "5"),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    CutOff,
    Malformed,
}

/// Takes a field's number and value from the front. pprof has no fields of a fixed width.
pub(crate) fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>), Fault> {
    let mut number = || {
        let has_end = rest.len() >= 10 || rest.iter().any(|&byte| byte < 0x80);
        decode_varint(rest).map_err(|_| if has_end { Fault::Malformed } else { Fault::CutOff })
    };
    let key = u32::try_from(number()?).map_err(|_| Fault::Malformed)?;
    let value = match key & 7 {
        0 => Value::Number(number()?),
        2 => {
            let length = usize::try_from(number()?).map_err(|_| Fault::Malformed)?;
            Value::Bytes(rest.split_off(..length).ok_or(Fault::CutOff)?)
        }
        _ => return Err(Fault::Malformed),
    };
    Ok((key >> 3, value))
}
