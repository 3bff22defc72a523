// Performs PLAN's steps at their times, and prints every status that a pod has meanwhile. PLAN is put in front of this.

cluster(#{ workers: 2 });
if backend() != "kind" {
    for rule in PLAN.rules { simulate(rule); }
}
let faulty = node("worker-2");
let hosts = [node("worker-1"), faulty].map(|host| host.labels["kubernetes.io/hostname"]);
let start = now();
let known = #{};
let next = 0;
let polled = 0.0;

while now() - start < PLAN.seconds {
    if next < PLAN.steps.len() && PLAN.steps[next].at <= now() - start {
        let todo = PLAN.steps[next];
        let began = now() - start;
        let first = if todo.name == "" || todo.verb == "create" { () } else { pods(`case=${todo.name}`)[0] };
        switch todo.verb {
            "create" => for object in todo.objects {
                let text = object.to_json();
                text.replace("CALM", hosts[0]);
                text.replace("FAULTY", hosts[1]);
                apply_yaml(text);
            },
            "kill" => first.kill(todo.container),
            "hang" => first.hang(todo.container),
            "evict" => first.evict(),
            "delete" => first.delete(#{ grace_period: "4s" }),
            "lose_config" => resource("ConfigMap", todo.name).delete(),
            "power_off" => faulty.power_off(),
            "stop_kubelet" => faulty.stop_kubelet(),
            "partition" => faulty.partition(),
            "shut_down" => faulty.shut_down(#{ grace: "15s" }),
            "heal" => faulty.heal(),
            _ => throw `there is no verb ${todo.verb}`,
        }
        // kill() returns only after the kubelet's report.
        print("RECORD " + #{ step: next, at: if todo.verb == "kill" { began } else { now() - start } }.to_json());
        next += 1;
    } else {
        sleep("1s");
    }
    for listed in pods() {
        if listed.uid !in known { known[listed.uid] = #{ handle: listed, seen: "" }; }
    }
    for uid in known.keys() {
        let handle = known[uid].handle;
        let seen = `${handle.get(".metadata.resourceVersion")} ${handle.exists}`;
        if seen == known[uid].seen { continue; }
        known[uid].seen = seen;
        let record = #{ uid: uid, name: handle.labels["case"], at: now() - start, since: polled, exists: handle.exists, status: handle.get(".status") };
        print("RECORD " + record.to_json());
    }
    polled = now() - start;
}
assert_eq(next, PLAN.steps.len());
