//! A file that follows a recording.

use std::cell::RefCell;
use std::io::{self, Write};

use flamewatch_profile::{Frame, FrameId, FunctionKind, Part, ThreadId};
use flamewatch_store::{Writer, read};
use proptest::prelude::*;

use crate::profiles::{Growing, contents, fixed_steps, steps};
use crate::seeded;

/// Can be read while its writer has it.
#[derive(Default)]
struct File(RefCell<Vec<u8>>);

impl Write for &File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_file_holds_each_snapshot_in_turn(steps in steps(), dropped in 0..3usize) {
        let (file, mut growing) = (File::default(), Growing::new());
        let mut writer = Writer::new(&file).unwrap();
        for (round, steps) in steps.chunks(9).enumerate() {
            steps.iter().for_each(|&step| growing.step(step));
            growing.builder.thread(ThreadId(0)).states.drop_front(round % 2);
            if round % 4 == 3 {
                growing.builder.thread(ThreadId(0)).samples.drop_front(dropped);
            }
            let snapshot = growing.builder.snapshot();
            writer.append(&snapshot).unwrap();
            let mut so_far = read(&file.0.borrow()[..]).unwrap();
            prop_assert_eq!(so_far.warnings.pop().unwrap().kind, "cut_off");
            prop_assert_eq!(contents(&so_far), contents(&snapshot));
        }
        let mut compacted = growing.builder.snapshot().extract(&Part::default());
        compacted.revision = u64::MAX;
        writer.finish(&compacted).unwrap();
        prop_assert_eq!(contents(&read(&file.0.borrow()[..]).unwrap()), contents(&compacted));
    }
}

#[test]
fn an_append_costs_only_what_changed() {
    let (file, mut growing) = (File::default(), Growing::new());
    fixed_steps(5000).into_iter().for_each(|(_, n)| growing.step((0, n)));
    (0..3000).for_each(|n| growing.step((5, n)));
    let mut writer = Writer::new(&file).unwrap();
    writer.append(&growing.builder.snapshot()).unwrap();
    let before = file.0.borrow().len();

    growing.step((0, 1));
    growing.builder.thread(ThreadId(0)).states.drop_front(100);
    let named = growing.builder.named_frame("named late", FunctionKind::Native, None);
    let function = growing.builder.profile()[named].function;
    growing.builder.rename_frame(FrameId(3), Frame::of(function));
    writer.finish(&growing.builder.snapshot()).unwrap();

    let file = file.0.borrow();
    assert!(before > 50_000 && file.len() - before < 300, "{before}, then {}", file.len());
    assert_eq!(read(&file[..]).unwrap().frame_name(FrameId(3)), "named late");
}

#[test]
fn frees_and_the_memory_from_before_a_ring_are_kept() {
    use flamewatch_profile::{Block, Builder, HeapMetrics, TagsId};

    let mut builder = Builder::new("test", true);
    let metrics = HeapMetrics::new(&mut builder, "allocations");
    let process = builder.add_process(None, "app");
    let frame = builder.named_frame("grow", FunctionKind::Native, None);
    let (thread, stack) = (builder.add_thread(process, None, ""), builder.stack_of([frame]));
    let block = |time, bytes| Block { thread, time, stack, tags: TagsId::NONE, bytes, count: 1 };
    metrics.allocate(&mut builder, &block(10, 5));
    metrics.allocate(&mut builder, &block(20, 7));
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.append(&builder.snapshot()).unwrap();
    metrics.free(&mut builder, &block(10, 5), 30);
    let part = Part { range: Some(15..40), ..Part::default() };
    let read = read(&writer.finish(&builder.finish().extract(&part)).unwrap()[..]).unwrap();
    let sum = |metric| read.stack_weights(metric, &[thread], None).iter().sum::<i64>();
    assert_eq!([metrics.leaked, metrics.peak].map(sum), [7, 12]);
}
