//! Acts as another ServiceAccount.

use std::time::Duration;

use http::Method;
use kube::config::AuthInfo;
use serde_json::json;

use super::{
    Cluster, ErrorKind, Object, Result,
    error::chain,
    request::Call,
    transport::{self, PluginCache},
};

impl Cluster {
    /// A handle with a new token of `account`, which lasts for `lifetime` or until the account goes.
    pub async fn as_service_account(&self, account: &Object, lifetime: Duration) -> Result<Self> {
        let request = json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
        let call = || {
            let operation = format!("get a token of {}", account.reference());
            Call::send(Method::POST, operation, account.path() + "/token", &request)
        };
        let answer = self.call(call()).await?;
        let token = answer["status"]["token"].as_str().ok_or_else(|| call().error(ErrorKind::Server, "none came"))?;
        let mut config = self.shared.config.clone();
        config.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
        let client = transport::client(config, &PluginCache::default()).await;
        let client = client.map_err(|error| call().error(ErrorKind::Invalid, chain(&*error)))?;
        Ok(Self { client: client.into(), ..self.clone() })
    }
}
