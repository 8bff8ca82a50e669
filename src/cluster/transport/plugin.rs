//! Runs a kubeconfig's credential plugin, once for each credential.
//!
//! kube would run it once for a token and again for a certificate, and each run may ask a person to log in.

use std::{
    io::IsTerminal,
    process::{Command, Stdio},
    sync::Arc,
};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::{
    client::AuthError,
    config::{ExecConfig, ExecInteractiveMode},
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

/// A token is replaced this long before it expires, so that it does not expire on its way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    token: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
}

/// The last credential that the plugin gave. Its clones share it.
#[derive(Clone, Default)]
pub struct PluginCache(Arc<Mutex<Option<Credential>>>);

impl PluginCache {
    /// Runs the plugin unless its last credential still holds. Other callers wait for that run.
    pub async fn get(&self, exec: &ExecConfig) -> Result<Credential, AuthError> {
        let mut last = self.0.clone().lock_owned().await;
        if let Some(credential) = last.as_ref().filter(|credential| !credential.is_expiring()) {
            return Ok(credential.clone());
        }
        let exec = exec.clone();
        // The run keeps the lock, so a request that times out during a login does not start a second one.
        let running = tokio::task::spawn_blocking(move || Ok(last.insert(run(&exec)?).clone()));
        running.await.map_err(|error| AuthError::AuthExec(error.to_string()))?
    }
}

impl Credential {
    /// A certificate stays in use for the whole command, so only a token is ever replaced.
    fn is_expiring(&self) -> bool {
        let left = self.expiration_timestamp.map(|end| end.duration_since(Timestamp::now()));
        self.token.is_some() && left.is_some_and(|left| left < MARGIN)
    }

    pub fn authorization(&self) -> Result<Option<HeaderValue>, AuthError> {
        let Some(token) = self.token.as_ref().filter(|token| !token.is_empty()) else { return Ok(None) };
        let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(AuthError::InvalidBearerToken)?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

fn run(exec: &ExecConfig) -> Result<Credential, AuthError> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Credential,
    }
    let program = exec.command.as_ref().ok_or(AuthError::MissingCommand)?;
    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten());
    command.envs(exec.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))));

    let may_prompt = exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let is_interactive = may_prompt && std::io::stdin().is_terminal();
    if may_prompt {
        command.stderr(Stdio::inherit());
    }
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let request = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    command.env("KUBERNETES_EXEC_INFO", request.to_string());

    let output = command.output().map_err(AuthError::AuthExecStart)?;
    if !output.status.success() {
        return Err(AuthError::AuthExecRun { cmd: program.clone(), out: output.into() });
    }
    let answer: ExecCredential =
        serde_saphyr::from_slice(&output.stdout).map_err(|error| AuthError::AuthExecParse(error.into()))?;
    Ok(answer.status)
}
