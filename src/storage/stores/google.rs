//! The settings for Google Cloud Storage.

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::bucket::{Client, Learnt, bad_settings, no_retries};
use super::connector::Connector;
use super::{is_on, variable};
use crate::Result;

/// Whether `gcloud auth application-default login` has left its file, where the library seeks it.
fn is_logged_in() -> bool {
    let (home, folder) = if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
    let file =
        |home: String| std::path::Path::new(&home).join(folder).join("application_default_credentials.json");
    variable(&[home]).is_some_and(|home| file(home).exists())
}

pub(super) fn client(bucket: &str, learnt: &Learnt) -> Result<Client> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
    if let Some(host) = variable(&["STORAGE_EMULATOR_HOST"]) {
        let scheme = if host.contains("://") { "" } else { "http://" };
        builder = builder.with_config(Key::BaseUrl, format!("{scheme}{}", host.trim_end_matches('/')));
    }
    let secrets = [Key::ServiceAccount, Key::ServiceAccountKey, Key::ApplicationCredentials];
    let is_given = secrets.iter().any(|key| builder.get_config_value(key).is_some())
        || variable(&["GOOGLE_BEARER_TOKEN"]).is_some()
        || is_logged_in();
    let is_signed = is_given || learnt.needs_role && !is_on("NO_GCE_CHECK");
    let builder = builder
        .with_skip_signature(!is_signed)
        .with_http_connector(Connector::default())
        .with_retry(no_retries());
    let store = builder.build().map_err(bad_settings)?;
    let credentials = is_signed.then(|| store.credentials().clone());
    Ok(Client::new(store, credentials))
}
