//! The whole names of Java threads, of which the kernel keeps 15 bytes.

use std::collections::BTreeMap;

use flamewatch_profile::Time;

use super::tables::{Field, Tables};
use crate::Memory;

const MOST_FAILURES: u32 = 50;
const RETRY_AFTER: Time = 10 * super::MILLISECOND;
const MOST_THREADS: usize = 1 << 16;
const LONGEST_NAME: u32 = 1024;
/// The references in a `java.lang.Thread`, and in a `String`, lie within this many bytes.
const THREAD_BYTES: usize = 128;
const STRING_BYTES: usize = 32;
/// The offsets of an array's length and of its elements, for each size of an object's header.
const ARRAYS: [(usize, usize); 4] = [(12, 16), (8, 12), (16, 20), (16, 24)];

pub struct Threads {
    list: List,
    stack_base: Field,
    stack_size: Field,
    object: Field,
    narrow_base: Field,
    narrow_shift: Field,
    /// By the upper end of its stack, each thread that a search has passed.
    seen: BTreeMap<u64, u64>,
    /// By the start of a name, how often it could not be read, and when to try again.
    failures: BTreeMap<String, (u32, Time)>,
}

enum List {
    /// Up to JDK 12. The newest is first.
    Linked {
        first: Field,
        next: Field,
    },
    Array {
        list: Field,
        length: Field,
        threads: Field,
    },
}

impl Threads {
    pub fn new(tables: &Tables) -> Option<Self> {
        let field = |names: &str| tables.field(names);
        let narrow = |part| {
            field(&format!(
                "CompressedOops::{part} CompressedOops::_narrow_oop.{part} Universe::_narrow_oop.{part}"
            ))
        };
        let list = match field("Threads::_thread_list").zip(field("JavaThread::_next")) {
            Some((first, next)) => List::Linked { first, next },
            None => List::Array {
                list: field("ThreadsSMRSupport::_java_thread_list")?,
                length: field("ThreadsList::_length")?,
                threads: field("ThreadsList::_threads")?,
            },
        };
        Some(Self {
            list,
            stack_base: field("JavaThread::_stack_base")?,
            stack_size: field("JavaThread::_stack_size")?,
            object: field("JavaThread::_threadObj")?,
            narrow_base: narrow("_base")?,
            narrow_shift: narrow("_shift")?,
            seen: BTreeMap::new(),
            failures: BTreeMap::new(),
        })
    }

    /// `None` if it should be asked for again: a collector moves the name's objects, and the JVM
    /// replaces its list of threads whenever one starts or ends.
    pub fn settled_name(
        &mut self,
        memory: &dyn Memory,
        sp: u64,
        start: &str,
        now: Time,
    ) -> Option<String> {
        let (failures, retry) = self.failures.get(start).copied().unwrap_or((0, Time::MIN));
        if now < retry && failures < MOST_FAILURES {
            return None;
        }
        if let Some(name) = (0..3).find_map(|_| self.name(memory, sp, start)) {
            return Some(name);
        }
        if failures >= MOST_FAILURES || self.failures.len() >= MOST_THREADS {
            return Some(start.into());
        }
        self.failures.insert(start.into(), (failures + 1, now + RETRY_AFTER));
        None
    }

    /// Of the thread whose stack holds `sp`. The JVM knows it by another id in a container.
    ///
    /// The tables do not describe Java's objects, so this tries each of the thread's references for
    /// a string that has the known `start`.
    fn name(&mut self, memory: &dyn Memory, sp: u64, start: &str) -> Option<String> {
        let object = self.object.at(memory, self.find(memory, sp)?)?;
        let (base, shift) = (self.narrow_base.value(memory)?, self.narrow_shift.value(memory)?);
        let references = |object: u64, length: usize| {
            let bytes = memory.bytes(object, length).unwrap_or_default();
            let narrow = bytes.as_chunks().0.iter().map(|&it| u64::from(u32::from_le_bytes(it)));
            let narrow =
                narrow.filter(|&it| it != 0).map(|it| base.wrapping_add(it << (shift % 32)));
            let wide = bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
            narrow.chain(wide.filter(|&it| it != 0).flat_map(addresses_in)).collect::<Vec<_>>()
        };
        // From JDK 16 on, the field is a handle.
        let threads = memory.u64(object).into_iter().flat_map(addresses_in).chain([object]);
        let strings = threads.flat_map(|thread| references(thread, THREAD_BYTES));
        let mut arrays = strings.flat_map(|string| references(string, STRING_BYTES));
        arrays.find_map(|array| text_of(memory, array, start))
    }

    fn find(&mut self, memory: &dyn Memory, sp: u64) -> Option<u64> {
        let (stack_base, stack_size) = (self.stack_base, self.stack_size);
        let holds = |thread, base: u64| {
            sp < base && stack_size.at(memory, thread).is_some_and(|size| base - sp <= size)
        };
        if let Some((&base, &thread)) = self.seen.range(sp..).next()
            && stack_base.at(memory, thread) == Some(base)
            && holds(thread, base)
        {
            return Some(thread);
        }
        if self.seen.len() > MOST_THREADS {
            self.seen.clear();
        }
        self.list.newest_first(memory)?.take(MOST_THREADS).find(|&thread| {
            let base = stack_base.at(memory, thread).unwrap_or(0);
            self.seen.insert(base, thread);
            holds(thread, base)
        })
    }
}

impl List {
    fn newest_first<'a>(
        &self,
        memory: &'a dyn Memory,
    ) -> Option<Box<dyn Iterator<Item = u64> + 'a>> {
        Some(match *self {
            Self::Linked { first, next } => {
                Box::new(std::iter::successors(first.value(memory), move |&it| next.at(memory, it)))
            }
            Self::Array { list, length, threads } => {
                let list = list.value(memory)?;
                let (length, threads) = (length.at(memory, list)?, threads.at(memory, list)?);
                let thread =
                    move |index: u64| memory.u64(threads.wrapping_add(index.wrapping_mul(8)));
                Box::new((0..length).rev().map_while(thread))
            }
        })
    }
}

/// A reference of 64 bits is an address, except in generational ZGC. There one of its bits 12 to 15 is
/// set, and the address starts just above that bit.
fn addresses_in(reference: u64) -> impl Iterator<Item = u64> {
    let shift = (reference >> 12).trailing_zeros() + 13;
    [reference].into_iter().chain((shift <= 16).then(|| reference >> shift))
}

/// The Latin-1 text in an array of bytes, if it has this start.
fn text_of(memory: &dyn Memory, array: u64, start: &str) -> Option<String> {
    let head: [u8; 48] = memory.array(array)?;
    let (length, text) =
        ARRAYS.into_iter().find(|it| head[it.1..].starts_with(start.as_bytes()))?;
    let length = u32::from_le_bytes(*head[length..].first_chunk()?);
    (start.len() as u32..=LONGEST_NAME).contains(&length).then_some(())?;
    let bytes = memory.bytes(array.wrapping_add(text as u64), length as usize)?;
    Some(bytes.into_iter().map(char::from).collect())
}
