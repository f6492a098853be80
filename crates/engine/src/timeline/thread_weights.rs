//! Each thread's weight in the chosen metric, for the shares beside the tracks.

use flamewatch_profile::{Classifier, MetricSource, ThreadId};
use flamewatch_protocol::ThreadWeights;

use super::sums::BlockSums;
use crate::scope::Scope;

pub fn thread_weights(
    scope: &Scope,
    classifier: &Classifier,
    sums: &mut BlockSums,
) -> ThreadWeights {
    let (profile, Some(metric)) = (scope.profile, scope.metric) else {
        return ThreadWeights::default();
    };
    let threads: Vec<_> = (0..profile.threads.len()).map(ThreadId::new).collect();
    let mut weights = vec![0i64; threads.len()];
    if profile[metric].source == MetricSource::Samples {
        for (weight, &thread) in weights.iter_mut().zip(&threads) {
            *weight = sums.weight(profile, classifier, thread, metric, |pair| scope.shows(pair));
        }
    } else {
        // The peak of memory is that of all threads together.
        profile.each_weight_of(metric, &threads, None, |thread, stack, weight| {
            if scope.shows(classifier.of_stack(stack)) {
                weights[thread.index()] = weights[thread.index()].saturating_add(weight);
            }
        });
    }
    ThreadWeights { by_id: weights.iter().map(|&weight| scope.value(weight.max(0))).collect() }
}
