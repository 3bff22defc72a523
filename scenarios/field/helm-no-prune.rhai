//! An upgrade that drops the budget must drop it, as `helm upgrade` does.
//! tags: field, helm

requires("helm");
helm("chart", #{ release: "demo" });
helm("chart", #{ release: "demo", set: #{ budget: false } });
eventually("30s", || !pdb("web").exists);
