//! Finding one context in the user's kubeconfig files. No error quotes a file, whose lines may hold keys.

use std::{
    env,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::oidc;
use crate::{
    base::{Error, Result, files},
    cluster::manifest,
    k8s::Json,
};

const LARGEST_MIB: u64 = 64;

pub struct File {
    path: PathBuf,
    pub config: Value,
}

/// A kubeconfig that holds only the context `name`, and works from any folder. An `oidc` provider in it has become
/// a token, so that no child process spends the refresh token.
pub fn context(explicit: Option<&Path>, name: &str) -> Result<Value> {
    /// Each connection must see the refresh token that the one before it has stored.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let files = read_all(explicit)?;
    let Some(context) = find(&files, "context", name).map(|(context, _)| context) else {
        let paths: Vec<String> = files.iter().map(|file| file.path.display().to_string()).collect();
        let known = files.iter().flat_map(|file| file.config["contexts"].items()).map(|entry| entry["name"].text());
        return Err(Error::usage(format!("there is no context {name:?} in {}", paths.join(", "))).suggest(name, known));
    };
    let (cluster_name, user_name) = (context["cluster"].text(), context["user"].text());
    let (cluster, _) = find(&files, "cluster", cluster_name).ok_or_else(|| {
        Error::usage(format!("context {name} names the cluster {cluster_name:?}, which the kubeconfig lacks"))
    })?;
    // kubectl goes on without credentials if the user is missing.
    let (mut user, file) = find(&files, "user", user_name).unwrap_or_else(|| (json!({}), Path::new("")));
    if user["auth-provider"]["name"] == "oidc" {
        let settings = &user.remove_key("auth-provider").unwrap_or_default()["config"];
        let token = oidc::id_token(settings, file, user_name);
        user["token"] = json!(token.map_err(|error| error.context(format_args!("context {name}")))?);
    }
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": cluster_name, "cluster": cluster }],
        "users": [{ "name": user_name, "user": user }],
        "contexts": [{ "name": name, "context": context }],
        "current-context": name,
    }))
}

fn read_all(explicit: Option<&Path>) -> Result<Vec<File>> {
    if let Some(path) = explicit {
        return Ok(vec![read(path)?]);
    }
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    let present = paths.iter().filter(|path| !matches!(path.try_exists(), Ok(false)));
    let files = present.map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    if files.is_empty() {
        let paths: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(Error::usage(format!("there is no kubeconfig at {}", paths.join(" or ")))
            .help("name one with --kubeconfig or KUBECONFIG"));
    }
    Ok(files)
}

pub fn read(path: &Path) -> Result<File> {
    let text = files::read_text(path, LARGEST_MIB)?;
    let documents = serde_json::from_str(&text).map(|config| vec![config]).or_else(|_| manifest::yaml_documents(&text));
    let documents = documents.map_err(|cause| {
        let line = cause.location().map_or(1, |at| at.line());
        Error::usage(format!("{}:{line}: the kubeconfig is malformed YAML", path.display()))
    })?;
    let config = documents.into_iter().next().unwrap_or_default();
    let has_lists = ["clusters", "users", "contexts"].iter().all(|key| config[key].is_array() || config[key].is_null());
    let is_config = config.is_object() && matches!(config["kind"].text(), "" | "Config") && has_lists;
    if !is_config && !config.is_null() {
        return Err(Error::usage(format!("{} is not a kubeconfig", path.display())));
    }
    Ok(File { path: path.into(), config })
}

/// The first cluster, user or context of this name, tidied, and its file.
fn find<'a>(files: &'a [File], noun: &str, name: &str) -> Option<(Value, &'a Path)> {
    files.iter().find_map(|file| {
        let entry = file.config[format!("{noun}s")].items().iter().find(|entry| entry["name"] == name)?;
        let mut found = if entry[noun].is_object() { entry[noun].clone() } else { json!({}) };
        drop_blanks(&mut found);
        if let Some(exec) = found.get_mut("exec") {
            drop_blanks(exec);
        }
        anchor_paths(&mut found, files::folder_of(&file.path));
        Some((found, &*file.path))
    })
}

/// To kubectl an empty field is an absent one.
fn drop_blanks(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null() && field != "");
    }
}

/// Paths are relative to the file that holds them. A bare command is looked up on the PATH.
fn anchor_paths(entry: &mut Value, folder: &Path) {
    let command = entry["exec"]["command"].text().contains(std::path::is_separator).then_some("/exec/command");
    for pointer in
        ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile"].into_iter().chain(command)
    {
        if let Some(Value::String(path)) = entry.pointer_mut(pointer) {
            let joined = folder.join(&*path);
            *path = std::path::absolute(&joined).unwrap_or(joined).to_string_lossy().into_owned();
        }
    }
}
