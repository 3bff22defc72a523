//! Charts are rendered by the real Helm, for this cluster and namespace.

let data = |name| resource("ConfigMap", name).object.data;

helm("chart");
assert_eq(data.call("release-name"), #{ greeting: "hello", size: "1", namespace: namespace().name, kubernetes: `v${server_version().text}` });

helm("chart", #{ release: "from-file", values: "chart/large.yaml", set: #{ "text.greeting": "a, b=\\c" } });
assert_matches(data.call("from-file"), #{ greeting: "a, b=\\c", size: "9" });

helm("./chart", #{ release: "from-map", values: #{ size: 5 } });
assert_matches(data.call("from-map"), #{ greeting: "hello", size: "5" });

assert_fails("size must be positive", || helm("chart", #{ set: #{ size: 0 } }));
