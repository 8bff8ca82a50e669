//! The HTTP client: TCP, perhaps a proxy, TLS, and the user's credentials.

mod identity;
mod plugin;

use http::{Request, Uri, header::AUTHORIZATION};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                Connect, HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
    config::{AuthInfo, ExecConfig},
};
use rustls::ClientConfig;
use tower::{BoxError, ServiceBuilder};

use self::identity::Identity;
pub use self::{identity::data_or_file, plugin::PluginCache};

/// The credential plugin, if the user has one, is run before this returns.
pub async fn client(mut config: Config, cache: &PluginCache) -> Result<Client, BoxError> {
    let exec = config.auth_info.exec.take().filter(|_| !has_token_or_password(&config.auth_info));
    let identity = match &exec {
        Some(exec) => Identity::of_plugin(cache.get(exec).await?),
        None => None,
    };
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    if let Some(identity) = identity.or(Identity::of_user(&config.auth_info)?) {
        identity.present(&mut tls)?;
    }

    // Nagle's algorithm would stall the first request of each connection for 40 ms.
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);

    let stack = Stack { config, tls, exec, cache: cache.clone() };
    let Some(url) = &stack.config.proxy_url else { return stack.over(tcp) };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&stack.config.cluster_url);
    match proxy.as_ref().map(|proxy| (proxy, proxy.uri().scheme_str())) {
        Some((proxy, Some("http" | "https"))) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), stack.with_tls(tcp)?);
            if let Some(header) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(header.clone());
            }
            stack.over(tunnel)
        }
        Some((proxy, Some("socks5" | "socks5h"))) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            stack.over(socks)
        }
        _ => Err("the proxy is not an http://, https:// or socks5:// address".into()),
    }
}

/// As in kubectl, these take the place of a credential plugin.
fn has_token_or_password(user: &AuthInfo) -> bool {
    user.token.is_some() || user.token_file.is_some() || user.password.is_some() || user.auth_provider.is_some()
}

/// Everything above the connection to the server, or to its proxy.
struct Stack {
    config: Config,
    tls: ClientConfig,
    exec: Option<ExecConfig>,
    cache: PluginCache,
}

impl Stack {
    fn with_tls<C>(&self, connector: C) -> Result<HttpsConnector<C>, BoxError> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = &self.config.tls_server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        Ok(builder.enable_http1().wrap_connector(connector))
    }

    fn over<C>(&self, connector: C) -> Result<Client, BoxError>
    where
        HttpsConnector<C>: Connect + tower::Service<Uri> + Clone + Send + Sync + 'static,
    {
        let exec = self.exec.clone();
        let cache = self.cache.clone();
        let authorize = move |request| with_token(request, exec.clone(), cache.clone());
        let connector = self.with_tls(connector)?;
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .option_layer(self.config.auth_layer()?)
            .filter_async(authorize)
            .layer(self.config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
        Ok(Client::new(service, &self.config.default_namespace))
    }
}

/// Adds the token of the credential plugin, if there is one.
async fn with_token(
    mut request: Request<Body>,
    exec: Option<ExecConfig>,
    cache: PluginCache,
) -> Result<Request<Body>, BoxError> {
    if let Some(exec) = exec
        && let Some(header) = cache.get(&exec).await?.authorization()?
    {
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    Ok(request)
}
