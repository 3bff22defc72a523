//! Overlays are rendered by the real kubectl.

kustomize("overlay");
assert_eq(resource("ConfigMap", "staging-settings").object.data, #{ mode: "rehearsal" });
assert_fails("kustomization.yaml", || kustomize("chart"));
