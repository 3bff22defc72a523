/// The image of each of a workload's pods, in the order of their names.
fn of(workload) {
    workload.pods().map(|own| own.get("{.spec.containers[0].image}"))
}
