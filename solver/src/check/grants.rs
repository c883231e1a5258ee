//! An answer may start a job with more CPU than it asked for. It is then judged as if the job had asked for that.

use std::borrow::Cow;

use super::{Rule, Violation};
use crate::model::{CpuGrant, Problem, quoted};

/// The problem with the grants that are allowed, and a violation for each of the others.
pub(super) fn apply<'a>(problem: &'a Problem, grants: &[CpuGrant]) -> (Cow<'a, Problem>, Vec<Violation>) {
    let (mut raised, mut violations) = (Cow::Borrowed(problem), Vec::new());
    for grant in grants {
        let Some(job) = problem.jobs().get(grant.job) else {
            violations.push(Violation { rule: Rule::CpuGrant, message: "a grant names no known job".into() });
            continue;
        };
        let may_be_raised = job.running.is_none() && job.terms().pipeline.is_some();
        let most_milli = job.terms().max_cpu_milli.filter(|_| may_be_raised).unwrap_or(job.cpu_milli);
        if !(job.cpu_milli..=most_milli).contains(&grant.cpu_milli) {
            let [granted, least, most] =
                [grant.cpu_milli, job.cpu_milli, most_milli].map(|milli| f64::from(milli) / 1e3);
            let message = format!("job {} is granted cpu {granted}, and allows {least} to {most}", quoted(&job.name));
            violations.push(Violation { rule: Rule::CpuGrant, message });
        } else if grant.cpu_milli > raised.jobs()[grant.job].cpu_milli {
            raised.to_mut().set_cpu(grant.job, grant.cpu_milli);
        }
    }
    (raised, violations)
}
