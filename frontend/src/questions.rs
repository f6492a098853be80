//! The metrics of time, named for the question that each answers.

use flamewatch_protocol::MetricInfo;

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub label: &'static str,
    pub help: &'static str,
    /// The metric that choosing it shows.
    pub metric: String,
    /// The one that gives its total as a time. Samples count the same time as `cpu` does.
    pub time: String,
}

impl Question {
    pub fn is_answered_by(&self, metric: &str) -> bool {
        self.metric == metric || self.time == metric
    }
}

const QUESTIONS: [(&str, &str, &str); 4] = [
    ("cpu", "CPU", "Where threads ran"),
    ("blocked", "Waiting", "Where threads slept, or waited for a lock, a file or the network"),
    ("wall", "Wall", "Where threads were, whether they ran or waited"),
    ("caused", "Caused", "Where threads were while others waited for them"),
];

/// `metrics` start with the default. One question alone is no choice, so then there are none.
pub fn questions(metrics: &[MetricInfo]) -> Vec<Question> {
    let has = |name| metrics.iter().any(|it| it.name == name && it.unit == "nanoseconds");
    let counts_samples = metrics.first().is_some_and(|default| default.name == "samples");
    let known = QUESTIONS.into_iter().filter(|&(name, ..)| has(name));
    let all = known.map(|(name, label, help)| {
        let metric = if name == "cpu" && counts_samples { "samples" } else { name };
        Question { label, help, metric: metric.into(), time: name.into() }
    });
    Some(all.collect::<Vec<_>>()).filter(|all| all.len() > 1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(names: &[&str]) -> Vec<String> {
        let unit = |name| if name == "samples" { name } else { "nanoseconds" };
        let metrics = names.iter().map(|&it| MetricInfo { name: it.into(), unit: unit(it).into() });
        let questions = questions(&metrics.collect::<Vec<_>>());
        questions.into_iter().map(|it| format!("{}={}", it.label, it.metric)).collect()
    }

    #[test]
    fn cpu_leads_back_to_the_default_and_one_question_makes_no_switch() {
        let recording = ["samples", "cpu", "blocked", "wall"];
        assert_eq!(shown(&recording), ["CPU=samples", "Waiting=blocked", "Wall=wall"]);
        assert_eq!(shown(&["wall", "samples", "cpu"]), ["CPU=cpu", "Wall=wall"]);
        assert_eq!(shown(&["cpu", "samples"]), [""; 0]);
    }
}
