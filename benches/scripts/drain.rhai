//! Drains a node of an existing cluster; its pod comes back elsewhere.

let web = deployment("web");
assert_eq(web.ready_replicas, 3);
node(param("node")).drain();
sleep(param("pause", 0));
web.wait_ready();
assert_eq(web.ready_replicas, 3);
