//! Whether a pod may use a node.

use super::constraints::{Taint, UNSCHEDULABLE};
use super::objects::{Node, Pod};

impl Pod {
    /// The rule that keeps it off this node however empty the node is, or `None` if it may run there.
    pub fn refusal(&self, node: &Node) -> Option<String> {
        let (spec, labels) = (&self.spec, &node.metadata.labels);
        let cordon = || Taint { key: UNSCHEDULABLE.into(), value: String::new(), effect: "NoSchedule".into() };
        if node.spec.unschedulable && cordon().bars(&spec.tolerations) {
            return Some("the node is cordoned".into());
        }
        if let Some((key, value)) = spec.node_selector.iter().find(|(key, value)| labels.get(*key) != Some(value)) {
            return Some(format!("the node lacks the label {key}={value}"));
        }
        let affinity = spec.affinity.node_affinity.required.as_ref();
        if let Some(affinity) = affinity.filter(|affinity| !affinity.matches(&node.metadata.name, labels)) {
            return Some(format!("the node does not meet the affinity {affinity}"));
        }
        if let Some(taint) = node.spec.taints.iter().find(|taint| taint.bars(&spec.tolerations)) {
            return Some(format!("the node has the taint {taint}"));
        }
        (self.needs_hami() && !node.has_hami()).then(|| "the node has no HAMi device plugin to share its GPUs".into())
    }
}
