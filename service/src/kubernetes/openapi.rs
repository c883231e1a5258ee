//! The extender's routes and the shadow's, for the OpenAPI document. The protocol is kube-scheduler's.

use serde_json::{Value, json};
use swarmfit_solver::formats::schema::{Shape, any_object, described, list, whole};
use utoipa::PartialSchema;
use utoipa::openapi::path::HttpMethod::{Get, Post};
use utoipa::openapi::schema::{ObjectBuilder, SchemaType, Type};

use super::shadow::Report;
use crate::openapi::Route;

pub fn routes() -> Vec<Route> {
    let verb = |verb: &str, summary, (body, example), meaning, answer| {
        Route::new("kubernetes", Post, &format!("/v1/extender/{verb}"), verb, summary)
            .explained("kube-scheduler calls this. It exists only with `--kubernetes extender`.")
            .reads_shape(body, example)
            .answers_with(200, meaning, Some(("application/json", answer)))
            .fails(&[404])
    };
    vec![
        verb("filter", "Pass the node that a pod should get", offer(), "That node, or why there is none.", filtered()),
        verb("prioritize", "Score the nodes for a pod", offer(), "A score for each node.", scores()),
        verb("bind", "Bind a pod to its node and GPUs", binding(), "Whether it is bound.", outcome().into()),
        verb("preempt", "Choose among the scheduler's victims", proposals(), "Those that are accepted.", accepted()),
        Route::new("kubernetes", Get, "/v1/shadow", "get_shadow", "Compare the real placements with swarmfit's")
            .explained("It exists only with `--kubernetes shadow`.")
            .answers::<Report>(200, "Both clusters' use, and the latest pods.")
            .fails(&[404]),
        Route::new(
            "kubernetes",
            Get,
            "/v1/shadow/trace",
            "get_shadow_trace",
            "Export the GPU pods that the shadow has seen",
        )
        .explained("It exists only with `--kubernetes shadow`.")
        .answers_with(
            200,
            "The `nodes` and `jobs` of a trace, for `simulate`, `tune` and `capacity`.",
            Some(("application/json", any_object())),
        )
        .fails(&[404]),
    ]
}

/// Go writes an absent value as null.
fn nullable(kind: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::from_iter([kind, Type::Null]))
}

fn with_pod() -> ObjectBuilder {
    ObjectBuilder::new().property("Pod", described("A v1 Pod that waits.", any_object())).required("Pod")
}

fn example_pod() -> Value {
    let container = json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}});
    json!({"metadata": {"namespace": "vision", "name": "train", "uid": "6c1f"}, "spec": {"containers": [container]}})
}

fn with_nodes(object: ObjectBuilder) -> ObjectBuilder {
    let nodes = nullable(Type::Object).description(Some("A v1 NodeList, if the extender is not `nodeCacheCapable`."));
    object.property("NodeNames", Option::<Vec<String>>::schema()).property("Nodes", nodes)
}

fn offer() -> (Shape, Value) {
    (with_nodes(with_pod()).into(), json!({"Pod": example_pod(), "NodeNames": ["n1", "n2"]}))
}

fn binding() -> (Shape, Value) {
    let members = ["PodName", "PodNamespace", "PodUID", "Node"];
    let object = members.into_iter().fold(ObjectBuilder::new(), |object, name| object.property(name, String::schema()));
    let example = json!({"PodName": "train", "PodNamespace": "vision", "PodUID": "6c1f", "Node": "n1"});
    (object.required("PodUID").required("Node").into(), example)
}

fn victims_by_node(pod: impl Into<Shape>) -> ObjectBuilder {
    let victims =
        ObjectBuilder::new().property("Pods", list(pod.into(), None)).property("NumPDBViolations", whole(0, None));
    nullable(Type::Object).additional_properties(Some(victims))
}

fn with_victims(object: ObjectBuilder) -> ObjectBuilder {
    object.property("NodeNameToMetaVictims", victims_by_node(ObjectBuilder::new().property("UID", String::schema())))
}

fn proposals() -> (Shape, Value) {
    let example = json!({"Pod": example_pod(), "NodeNameToMetaVictims": {"n1": {"Pods": [{"UID": "90ab"}]}}});
    (with_victims(with_pod()).property("NodeNameToVictims", victims_by_node(any_object())).into(), example)
}

fn outcome() -> ObjectBuilder {
    ObjectBuilder::new().property("Error", described("Empty if all went well.", String::schema()))
}

fn filtered() -> Shape {
    let reasons = ObjectBuilder::new().additional_properties(Some(String::schema()));
    with_nodes(outcome()).property("FailedAndUnresolvableNodes", reasons).into()
}

fn scores() -> Shape {
    list(ObjectBuilder::new().property("Host", String::schema()).property("Score", whole(0, None)).into(), None)
}

fn accepted() -> Shape {
    with_victims(ObjectBuilder::new()).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::protocol;

    /// Every member at any depth is one that the schema has.
    fn is_described(schema: &Value, value: &Value) -> bool {
        let is_member = |(name, member): (&String, &Value)| {
            let listed = schema["properties"].get(name).or(schema.get("additionalProperties"));
            listed.is_some_and(|schema| is_described(schema, member))
        };
        value.as_object().into_iter().flatten().all(is_member)
            && value.as_array().into_iter().flatten().all(|entry| is_described(&schema["items"], entry))
    }

    #[test]
    fn the_examples_are_read_and_their_answers_are_described() {
        let body = |(_, example): (Shape, Value)| example.to_string().into_bytes();
        let nodes = protocol::Offer::read(&body(offer())).unwrap();
        let (_, victims) = protocol::read_preempt(&body(proposals())).unwrap();
        assert_eq!(victims[0].victims, ["90ab"]);
        assert_eq!(protocol::parse::<protocol::Bind>(&body(binding())).unwrap().node, "n1");
        for (shape, answer) in [
            (filtered(), nodes.passing(Some("n1"))),
            (filtered(), nodes.refusing("no room")),
            (scores(), nodes.scores(Some("n1"))),
            (outcome().into(), protocol::outcome(Some("gone"))),
            (accepted(), protocol::accepting(victims)),
        ] {
            assert!(is_described(&json!(shape), &serde_json::from_str(&answer).unwrap()), "{answer}");
        }
    }
}
