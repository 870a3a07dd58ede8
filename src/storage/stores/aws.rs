//! The settings for S3, from where the AWS tools keep them.

use std::sync::Arc;

use configparser::ini::Ini;
use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider};

use super::aws_roles::{AssumedRole, Expiring, Identity, Issuer};
use super::bucket::{Client, Learnt, bad_settings, no_retries};
use super::connector::Connector;
use super::{is_on, variable};
use crate::{Result, bail, error};

/// Stores that take the bucket only in the host's name.
const VIRTUAL_HOSTS: [&str; 3] = [".amazonaws.com", ".aliyuncs.com", ".myqcloud.com"];
/// Profiles that may lead to one another by `source_profile`.
const LONGEST_CHAIN: usize = 8;

/// One of the AWS tools' two files, or an empty one.
fn read_file(override_name: &str, name: &str) -> Result<Ini> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
    let mut ini = Ini::new_cs();
    ini.set_inline_comment_symbols(Some(&[]));
    if let Some(path) = variable(&[override_name]).map(Into::into).or_else(usual).filter(|path| path.exists())
    {
        // The parser's message could quote a secret.
        ini.load(&path)
            .map_err(|_| error!(Unreachable, "{} cannot be read as an INI file", path.display()))?;
    }
    Ok(ini)
}

#[derive(Clone, Copy)]
struct Profile<'a> {
    name: &'a str,
    secrets: &'a Ini,
    config: &'a Ini,
}

impl Profile<'_> {
    fn sections(&self) -> [(&Ini, String); 2] {
        let section =
            if self.name == "default" { self.name.into() } else { format!("profile {}", self.name) };
        [(self.secrets, self.name.into()), (self.config, section)]
    }

    fn exists(&self) -> bool {
        self.sections().iter().any(|(file, section)| file.get_map_ref().contains_key(section))
    }

    /// Keys have any case. A comment starts only after a space, since a secret may hold `#` and `;`.
    fn get(&self, key: &str) -> Option<String> {
        let value = self.sections().into_iter().find_map(|(file, section)| {
            let mut settings = file.get_map_ref().get(&section)?.iter();
            settings.find(|(name, _)| name.eq_ignore_ascii_case(key))?.1.clone()
        })?;
        let end = [" #", " ;", "\t#", "\t;"].iter().filter_map(|comment| value.find(comment)).min();
        Some(value[..end.unwrap_or(value.len())].trim_end().to_owned()).filter(|value| !value.is_empty())
    }
}

fn keys(get: impl Fn(&str) -> Option<String>) -> Option<AwsCredentialProvider> {
    let credential = AwsCredential {
        key_id: get("aws_access_key_id")?,
        secret_key: get("aws_secret_access_key")?,
        token: get("aws_session_token"),
    };
    Some(Arc::new(StaticCredentialProvider::new(credential)))
}

fn keys_in_environment() -> Option<AwsCredentialProvider> {
    keys(|name| variable(&[&name.to_uppercase()]))
}

fn amazon(service: &str, region: &str) -> String {
    format!("https://{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

/// Where credentials can come from.
struct Sources {
    connector: Connector,
    /// The user's region, which need not be the bucket's.
    region: String,
}

impl Sources {
    fn builder(&self) -> AmazonS3Builder {
        AmazonS3Builder::new().with_http_connector(self.connector.clone()).with_retry(no_retries())
    }

    /// The library's own provider for these `settings`.
    fn provider(&self, settings: impl IntoIterator<Item = (Key, String)>) -> Result<AwsCredentialProvider> {
        let builder = self.builder().with_bucket_name("any");
        let builder =
            settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value));
        Ok(builder.build().map_err(bad_settings)?.credentials().clone())
    }

    fn expiring(&self, issuer: Issuer) -> AwsCredentialProvider {
        Arc::new(Expiring::new(issuer, self.connector.clone()))
    }

    fn assumed(
        &self,
        role: String,
        by: Identity,
        session: Option<String>,
        external_id: Option<String>,
    ) -> AwsCredentialProvider {
        let endpoint = variable(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"])
            .unwrap_or_else(|| amazon("sts", &self.region));
        self.expiring(Issuer::Role(AssumedRole {
            by,
            role,
            session,
            external_id,
            endpoint,
            region: self.region.clone(),
        }))
    }

    fn of_container(&self) -> Result<Option<AwsCredentialProvider>> {
        if let Some(path) = variable(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"]) {
            return self.provider([(Key::ContainerCredentialsRelativeUri, path)]).map(Some);
        }
        Ok(variable(&["AWS_CONTAINER_CREDENTIALS_FULL_URI"]).map(|url| self.expiring(Issuer::Container(url))))
    }

    fn of_machine(&self) -> Result<Option<AwsCredentialProvider>> {
        if is_on("AWS_EC2_METADATA_DISABLED") {
            return Ok(None);
        }
        let endpoint = variable(&["AWS_EC2_METADATA_SERVICE_ENDPOINT"]);
        self.provider(endpoint.map(|url| (Key::MetadataEndpoint, url.trim_end_matches('/').into()))).map(Some)
    }

    /// `depth` profiles have led to this one.
    fn of_profile(&self, profile: Profile<'_>, depth: usize) -> Result<Option<AwsCredentialProvider>> {
        let own_keys = keys(|key| profile.get(key));
        if let Some(role) = profile.get("role_arn").filter(|_| depth == 0 || own_keys.is_none()) {
            let session = profile.get("role_session_name");
            if let Some(file) = profile.get("web_identity_token_file") {
                return Ok(Some(self.assumed(role, Identity::TokenFile(file), session, None)));
            }
            let source = match (profile.get("source_profile"), profile.get("credential_source").as_deref()) {
                (Some(name), _) if depth < LONGEST_CHAIN => {
                    self.of_profile(Profile { name: &name, ..profile }, depth + 1)?
                }
                (None, Some("Environment")) => keys_in_environment(),
                (None, Some("EcsContainer")) => self.of_container()?,
                (None, Some("Ec2InstanceMetadata")) => self.of_machine()?,
                (None, None) if own_keys.is_some() => return Ok(own_keys),
                _ => None,
            };
            let Some(source) = source else {
                bail!(
                    BadRequest,
                    "the profile {} has a role_arn, but its source_profile or credential_source gives no credentials",
                    profile.name
                );
            };
            return Ok(Some(self.assumed(role, Identity::Keys(source), session, profile.get("external_id"))));
        }
        let program = if let Some(command) = profile.get("credential_process") {
            Some(shlex::split(&command).unwrap_or_default())
        } else if profile.get("sso_session").or_else(|| profile.get("sso_start_url")).is_some() {
            Some(
                ["aws", "configure", "export-credentials", "--profile", profile.name]
                    .map(String::from)
                    .into(),
            )
        } else {
            None
        };
        Ok(own_keys.or_else(|| program.map(|words| self.expiring(Issuer::Program(words)))))
    }

    fn first(&self, profile: Profile<'_>, learnt: &Learnt) -> Result<Option<AwsCredentialProvider>> {
        if let Some(keys) = keys_in_environment() {
            Ok(Some(keys))
        } else if let Some(found) = self.of_profile(profile, 0)? {
            Ok(Some(found))
        } else if let Some((file, role)) =
            variable(&["AWS_WEB_IDENTITY_TOKEN_FILE"]).zip(variable(&["AWS_ROLE_ARN"]))
        {
            Ok(Some(self.assumed(
                role,
                Identity::TokenFile(file),
                variable(&["AWS_ROLE_SESSION_NAME"]),
                None,
            )))
        } else if let Some(found) = self.of_container()? {
            Ok(Some(found))
        } else if learnt.needs_role {
            self.of_machine()
        } else {
            Ok(None)
        }
    }
}

/// The endpoint that the user has given, if any.
fn given_endpoint(profile: Profile<'_>) -> Result<Option<String>> {
    let given = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT"]);
    if given.is_none() && profile.get("services").is_some() {
        bail!(BadRequest, "ckptscope does not read a profile's services section. Set AWS_ENDPOINT_URL");
    }
    Ok(given.or_else(|| profile.get("endpoint_url")).map(|given| match given {
        url if url.contains("://") => url,
        // TensorFlow's S3_ENDPOINT is a bare host.
        host if variable(&["S3_USE_HTTPS"]).is_some_and(|on| on == "0") => format!("http://{host}"),
        host => format!("https://{host}"),
    }))
}

/// The URL that a bucket's keys follow.
fn bucket_url(name: &str, given: Option<&str>, region: &str, is_moved: bool, style: Option<&str>) -> String {
    // Amazon's endpoints serve one region each.
    let is_amazons = |url: &str| {
        ["://s3.", "://s3-"].iter().any(|start| url.contains(start)) && url.contains(".amazonaws.com")
    };
    let endpoint =
        given.filter(|url| !(is_moved && is_amazons(url))).map_or_else(|| amazon("s3", region), String::from);
    let endpoint = endpoint.trim_end_matches('/');
    let is_in_host = match style {
        Some("virtual") => true,
        Some("path") => false,
        // A certificate's wildcard does not cover a name with dots.
        _ => !name.contains('.') && VIRTUAL_HOSTS.iter().any(|host| endpoint.contains(host)),
    };
    if is_in_host {
        endpoint.replacen("://", &format!("://{name}."), 1)
    } else {
        format!("{endpoint}/{name}")
    }
}

/// Takes each setting from the environment, or else from the profile, as the AWS tools do.
pub(super) fn client(bucket: &str, learnt: &Learnt) -> Result<Client> {
    let name = variable(&["AWS_PROFILE"]).unwrap_or_else(|| "default".into());
    let secrets = read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
    let config = read_file("AWS_CONFIG_FILE", "config")?;
    let profile = Profile { name: &name, secrets: &secrets, config: &config };
    if name != "default" && !profile.exists() {
        bail!(
            BadRequest,
            "AWS_PROFILE is {name}, but neither ~/.aws/credentials nor ~/.aws/config has that profile"
        );
    }
    let own_region = variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or_else(|| profile.get("region"));
    let sources =
        Sources { connector: Connector::default(), region: own_region.unwrap_or("us-east-1".into()) };
    let region = learnt.region.as_ref().unwrap_or(&sources.region);
    let style = profile.get("addressing_style");
    let url = bucket_url(
        bucket,
        given_endpoint(profile)?.as_deref(),
        region,
        learnt.region.is_some(),
        style.as_deref(),
    );
    if url.parse::<ureq::http::Uri>().is_err() {
        bail!(BadRequest, "the bucket's name or the endpoint's URL is not valid");
    }
    // In this style the library adds nothing to the endpoint.
    let builder = sources.builder().with_virtual_hosted_style_request(true).with_endpoint(url);
    let builder = builder.with_bucket_name(bucket).with_region(region);
    let credentials = sources.first(profile, learnt)?;
    let builder = match &credentials {
        Some(provider) => builder.with_credentials(provider.clone()),
        None => builder.with_skip_signature(true),
    };
    let mut client = Client::new(builder.build().map_err(bad_settings)?, credentials);
    client.region = Some(region.clone());
    Ok(client)
}

#[test]
fn a_bucket_is_sought_in_its_own_region_and_at_the_users_endpoint() {
    let url = |name, given, is_moved| bucket_url(name, given, "eu-west-1", is_moved, None);
    assert_eq!(url("b", None, false), "https://b.s3.eu-west-1.amazonaws.com");
    assert_eq!(url("b.c", None, false), "https://s3.eu-west-1.amazonaws.com/b.c");
    assert_eq!(url("b", Some("https://s3.amazonaws.com/"), false), "https://b.s3.amazonaws.com");
    assert_eq!(url("b", Some("https://s3.amazonaws.com/"), true), "https://b.s3.eu-west-1.amazonaws.com");
    assert_eq!(url("b", Some("http://minio:9000"), true), "http://minio:9000/b");
    assert_eq!(url("b", Some("https://oss-cn-x.aliyuncs.com"), false), "https://b.oss-cn-x.aliyuncs.com");
}
