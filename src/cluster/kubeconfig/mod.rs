//! kubectl's flags for choosing a cluster and a user, and the configuration that they lead to.

mod file;
mod proxy;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use http::Uri;
use kube::config::{AuthInfo, Cluster, Config, Context, Kubeconfig, KubeconfigError};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::transport::data_or_file;

/// An empty value is refused, so that an unset shell variable cannot aim a run at the current context.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Overrides {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster, in place of the context's
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub cluster: Option<String>,
    /// The kubeconfig user, in place of the context's
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub user: Option<String>,
    /// The API server's address
    #[arg(short, long, value_name = "URL", value_parser = server)]
    pub server: Option<String>,
    /// A bearer token, in place of the user's credentials
    #[arg(long, value_name = "TOKEN", value_parser = NonEmpty::new())]
    pub token: Option<String>,
    /// The certificates to check the API server's against
    #[arg(long, value_name = "FILE")]
    pub certificate_authority: Option<PathBuf>,
    /// Do not check the API server's certificate
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(conflicts_with = "certificate_authority")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// Act as this user, or as system:serviceaccount:NAMESPACE:NAME
    #[arg(long = "as", value_name = "USER", value_parser = NonEmpty::new())]
    pub as_user: Option<String>,
    /// Act as a member of this group. May be repeated
    #[arg(long, value_name = "GROUP", value_parser = NonEmpty::new(), requires = "as_user")]
    pub as_group: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("no kubeconfig, and not in a pod")]
    InCluster(#[from] kube::config::InClusterError),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error("the kubeconfig has no {0} {1}")]
    Unknown(&'static str, String),
    #[error("cannot read the kubeconfig {0}: {1}")]
    File(PathBuf, String),
    #[error("{0}")]
    Setting(String),
}

/// Where the flags and the kubeconfig lead.
pub struct ChosenCluster {
    pub config: Config,
    /// For people, who may be about to confirm a teardown on it.
    pub description: String,
    /// The name of the kubeconfig's context, if one is used.
    pub context: Option<String>,
    /// A context with the same cluster, for Helm, which has no `--cluster` and no `--user`.
    pub equivalent_context: Option<String>,
}

fn server(text: &str) -> Result<String, &'static str> {
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    match url.parse::<Uri>().ok().as_ref().and_then(Uri::authority) {
        None => Err("not an address such as https://10.0.0.1:6443"),
        Some(authority) if authority.as_str().contains('@') => Err("an address takes no credentials; use --token"),
        Some(_) => Ok(url),
    }
}

/// A variable that is set and not empty. Helm hands a plugin all of its own, with or without a value.
pub fn helm_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Overrides {
    /// Fills in what Helm's variables choose, and no flag has.
    pub fn with_helms_variables(mut self) -> Self {
        for (field, name) in [
            (&mut self.context, "HELM_KUBECONTEXT"),
            (&mut self.server, "HELM_KUBEAPISERVER"),
            (&mut self.token, "HELM_KUBETOKEN"),
            (&mut self.as_user, "HELM_KUBEASUSER"),
        ] {
            *field = field.take().or_else(|| helm_variable(name));
        }
        self.server = self.server.map(|address| server(&address).unwrap_or(address));
        self.certificate_authority =
            self.certificate_authority.or_else(|| helm_variable("HELM_KUBECAFILE").map(Into::into));
        if helm_variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY").is_some_and(|value| value == "true") {
            self.insecure_skip_tls_verify.get_or_insert(true);
        }
        if let (true, Some(groups)) = (self.as_group.is_empty(), helm_variable("HELM_KUBEASGROUPS")) {
            self.as_group = groups.split(',').map(str::to_owned).collect();
        }
        self
    }

    /// `None` where there is none, and the pod's own cluster is meant. A kubeconfig that is there
    /// and broken is an error: falling back to that cluster would aim a teardown at the wrong one.
    fn read(&self) -> Result<Option<Kubeconfig>, ConfigError> {
        let home = std::env::home_dir().unwrap_or_default().join(".kube/config");
        let has_home = home.is_absolute() && home.exists();
        let names_an_entry = self.context.is_some() || self.cluster.is_some() || self.user.is_some();
        let paths = match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            // kubectl passes over the files in the list that do not exist.
            (None, Some(list)) => std::env::split_paths(&list).filter(|path| path.exists()).collect(),
            (None, None) if has_home => vec![home],
            (None, None) if names_an_entry || self.server.is_some() => Vec::new(),
            (None, None) => return Ok(None),
        };
        let mut merged = Kubeconfig::default();
        for path in paths {
            for document in file::read(&path).map_err(|error| ConfigError::File(path, error))? {
                merged = merged.merge(document)?;
            }
        }
        Ok(Some(merged))
    }

    pub fn target(&self) -> Result<ChosenCluster, ConfigError> {
        let mut target = match self.read()? {
            Some(kubeconfig) => self.in_kubeconfig(&kubeconfig)?,
            None => self.in_pod()?,
        };
        self.authenticate(&mut target.config.auth_info);
        if let Some(user) = &self.as_user {
            target.description += &format!(" as {user}");
        }
        Ok(target)
    }

    fn in_pod(&self) -> Result<ChosenCluster, ConfigError> {
        let mut config = Config::incluster()?;
        config.root_cert_file = self.certificate_authority.clone().or(config.root_cert_file);
        config.accept_invalid_certs = self.insecure_skip_tls_verify == Some(true);
        Ok(ChosenCluster { config, description: "the pod's cluster".into(), context: None, equivalent_context: None })
    }

    fn in_kubeconfig(&self, kubeconfig: &Kubeconfig) -> Result<ChosenCluster, ConfigError> {
        let name = self.context.clone().or(kubeconfig.current_context.clone()).filter(|name| !name.is_empty());
        let context = self.chosen_context(kubeconfig, name.as_deref())?;
        let cluster = self.chosen_cluster(kubeconfig, &context.cluster)?;
        let equivalent_context = equivalent(kubeconfig, &context);
        let description = match (&self.server, &self.cluster) {
            (Some(server), _) => format!("server {server}"),
            (None, Some(cluster)) => format!("cluster {cluster}"),
            (None, None) => format!("context {}", name.as_deref().unwrap_or_default()),
        };
        let mut config = config_for(&cluster).map_err(ConfigError::Setting)?;
        let user = kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
        config.auth_info = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
        if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
            exec.cluster = Some((&cluster).try_into()?);
        }
        if let Some(namespace) = context.namespace {
            config.default_namespace = namespace;
        }
        Ok(ChosenCluster { config, description, context: name, equivalent_context })
    }

    fn chosen_context(&self, kubeconfig: &Kubeconfig, name: Option<&str>) -> Result<Context, ConfigError> {
        let mut context = match name {
            Some(name) => (kubeconfig.contexts.iter().find(|entry| entry.name == name))
                .and_then(|entry| entry.context.clone())
                .ok_or_else(|| ConfigError::Unknown("context", name.into()))?,
            None if self.server.is_some() || self.cluster.is_some() => Context::default(),
            None => return Err(KubeconfigError::CurrentContextNotSet.into()),
        };
        if let Some(user) = &self.user {
            if kubeconfig.auth_infos.iter().all(|entry| entry.name != *user) {
                return Err(ConfigError::Unknown("user", user.clone()));
            }
            context.user = Some(user.clone());
        }
        // As in kubectl, the stored credentials are not sent in the clear to, say, `kubectl proxy`.
        if self.server.as_ref().is_some_and(|server| !server.starts_with("https://")) {
            context.user = None;
        }
        context.cluster = self.cluster.clone().unwrap_or(context.cluster);
        Ok(context)
    }

    fn chosen_cluster(&self, kubeconfig: &Kubeconfig, name: &str) -> Result<Cluster, ConfigError> {
        let mut cluster = match kubeconfig.clusters.iter().find(|entry| entry.name == name) {
            Some(entry) => entry.cluster.clone().unwrap_or_default(),
            None if self.server.is_some() && self.cluster.is_none() => Cluster::default(),
            None => return Err(ConfigError::Unknown("cluster", name.into())),
        };
        if self.server.is_some() {
            (cluster.server, cluster.tls_server_name) = (self.server.clone(), None);
        }
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority = self.certificate_authority.as_ref().map(|path| path.display().to_string());
            (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) =
                (None, self.insecure_skip_tls_verify);
        }
        Ok(cluster)
    }

    fn authenticate(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } =
                std::mem::take(user);
            let token = Some(token.as_str().into());
            let rest = AuthInfo::default();
            *user =
                AuthInfo { token, impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..rest };
        }
        if self.as_user.is_some() {
            (user.impersonate, user.impersonate_groups) = (self.as_user.clone(), Some(self.as_group.clone()));
            (user.impersonate_uid, user.impersonate_user_extra) = (None, None);
        }
        // A public client has no secret, and kube refreshes a token only if there is one.
        if let Some(provider) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
            provider.config.entry("client-secret".into()).or_default();
        }
    }
}

/// How to reach `cluster`, with no user yet.
fn config_for(cluster: &Cluster) -> Result<Config, String> {
    let server = cluster.server.as_ref().ok_or("the kubeconfig's cluster has no server")?;
    let mut config = Config::new(server.parse().map_err(|_| "the kubeconfig's server is not an address")?);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    let data = cluster.certificate_authority_data.as_deref();
    let file = cluster.certificate_authority.as_deref();
    if let Some(pem) = data_or_file("certificate-authority", data, file)? {
        let roots: Result<_, _> = CertificateDer::pem_slice_iter(&pem).map(|root| root.map(|it| it.to_vec())).collect();
        config.root_cert = Some(roots.map_err(|_| "the certificate authority is not PEM")?);
    }
    if let Some(proxy) = cluster.proxy_url.clone().or_else(|| proxy::from_environment(&config.cluster_url)) {
        config.proxy_url = Some(proxy.parse().map_err(|_| "the proxy is not an address")?);
    }
    Ok(config)
}

/// The name of a context with the cluster of `wanted`, and with its user if there is such a one.
fn equivalent(kubeconfig: &Kubeconfig, wanted: &Context) -> Option<String> {
    let contexts = kubeconfig.contexts.iter().filter_map(|entry| Some((&entry.name, entry.context.as_ref()?)));
    let on_cluster = contexts.filter(|(_, context)| context.cluster == wanted.cluster);
    on_cluster.min_by_key(|(_, context)| context.user != wanted.user).map(|(name, _)| name.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBECONFIG: &str = "
        current-context: dev
        contexts: [{name: dev, context: {cluster: dev, user: me, namespace: n}}, {name: prod, context: {cluster: prod}}]
        clusters:
          - {name: dev, cluster: {server: 'https://dev', tls-server-name: inside}}
          - {name: prod, cluster: {server: 'https://prod'}}
        users: [{name: me, user: {username: me}}, {name: you, user: {username: you}}]";

    fn target(overrides: Overrides) -> Result<String, String> {
        let target = overrides.in_kubeconfig(&Kubeconfig::from_yaml(KUBECONFIG).unwrap());
        let ChosenCluster { config, description, .. } = target.map_err(|error| error.to_string())?;
        let names = [config.auth_info.username, config.tls_server_name].map(|name| name.unwrap_or("-".into()));
        Ok(format!("{description}: {} {} {}", config.cluster_url, config.default_namespace, names.join(" ")))
    }

    #[test]
    fn each_flag_replaces_its_part_of_the_context_and_the_description_names_the_real_target() {
        let (text, none) = (|text: &str| Some(text.to_owned()), Overrides::default);
        for (overrides, expected) in [
            (none(), Ok("context dev: https://dev/ n me inside")),
            (Overrides { user: text("you"), ..none() }, Ok("context dev: https://dev/ n you inside")),
            (Overrides { cluster: text("prod"), ..none() }, Ok("cluster prod: https://prod/ n me -")),
            (Overrides { server: text("https://x"), ..none() }, Ok("server https://x: https://x/ n me -")),
            (Overrides { server: text("http://x"), ..none() }, Ok("server http://x: http://x/ n - -")),
            (Overrides { user: text("yuo"), ..none() }, Err("the kubeconfig has no user yuo")),
            (Overrides { context: text("x"), ..none() }, Err("the kubeconfig has no context x")),
            (
                Overrides { cluster: text("x"), server: text("https://x"), ..none() },
                Err("the kubeconfig has no cluster x"),
            ),
        ] {
            assert_eq!(target(overrides).as_deref().map_err(String::as_str), expected);
        }
    }

    #[test]
    fn a_server_is_https_unless_it_says_otherwise_and_has_no_password() {
        assert_eq!(server("10.0.0.1:6443").as_deref(), Ok("https://10.0.0.1:6443"));
        assert!(server("").is_err() && server("https://me:secret@host").is_err());
    }
}
