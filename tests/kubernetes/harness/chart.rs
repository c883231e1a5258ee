//! Installs the Helm chart, and mounts its volumes as a kubelet would.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{ADMIN_TOKEN, Cluster, DEPLOY};

impl Cluster {
    pub fn with_chart(values: Value) -> Option<Self> {
        let cluster = Self::empty(if values["dra"] == true { "--feature-gates=DRAExtendedResource=true" } else { "" })?;
        cluster.kubectl(&["create", "namespace", "swarmfit"]);
        cluster.kubectl(&["label", "namespace", "swarmfit", "pod-security.kubernetes.io/warn=restricted"]);
        cluster.install_chart(&values);
        Some(cluster)
    }

    /// Installs or upgrades it. Any warning of the API server fails the test.
    pub fn install_chart(&self, values: &Value) {
        let mut helm = Command::new(self.programs.join("helm"));
        helm.env_clear().env("HOME", self.path("helm")).env("KUBECONFIG", self.kubeconfig(ADMIN_TOKEN, self.api_port));
        helm.args(["upgrade", "--install", "swarmfit", &format!("{DEPLOY}/chart"), "--namespace=swarmfit", "--values"]);
        let ended = helm.arg(self.write(&values.to_string())).output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{}", String::from_utf8_lossy(&ended.stderr));
        self.mount_volumes();
    }

    pub fn mount_volumes(&self) {
        for deployment in self.admin.list("/apis/apps/v1/namespaces/swarmfit/deployments") {
            let pod = &deployment["spec"]["template"]["spec"];
            for mount in pod["containers"][0]["volumeMounts"].as_array().unwrap() {
                let volume =
                    pod["volumes"].as_array().unwrap().iter().find(|own| own["name"] == mount["name"]).unwrap();
                self.mount(volume, &self.localised(mount["mountPath"].as_str().unwrap()));
            }
        }
    }

    fn mount(&self, volume: &Value, folder: &str) {
        let secret = volume["secret"]["secretName"].as_str();
        let path = secret.map_or_else(
            || format!("configmaps/{}", volume["configMap"]["name"].as_str().unwrap()),
            |name| format!("secrets/{name}"),
        );
        fs::create_dir_all(folder).unwrap();
        for (name, text) in self.admin.get(&format!("/api/v1/namespaces/swarmfit/{path}"))["data"].as_object().unwrap()
        {
            let text = text.as_str().unwrap();
            let content = if secret.is_some() { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
            // A reader must never see half of a file.
            fs::write(self.path("mounting"), content).unwrap();
            fs::rename(self.path("mounting"), format!("{folder}/{name}")).unwrap();
        }
    }
}
