//! Installing a chart must not run its pre-delete hook.
//! tags: field, helm

requires("helm");
helm("chart", #{ release: "demo" });
assert(!job("wipe").exists, "the uninstall hook was applied");
