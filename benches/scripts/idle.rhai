//! Three workers and a Deployment are left alone, and nothing happens to them.

apply("../../scenarios/manifests/web.yaml");
let web = deployment("web");
web.wait_ready();
let pods = web.pods();
invariant("every node stays ready and untainted", || workers().all(|node| node.ready && node.taints.is_empty()));
invariant("the pods stay", || pods.all(|pod| pod.ready && !pod.terminating));

print("mark begin");
sleep(param("hours", 1) * 3600);
print("mark end");
