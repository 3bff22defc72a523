/// Each control plane has a certificate authority of its own.
fn identity() {
    exec(["sh", "-c", "kubectl config view --raw | grep certificate-authority-data | cksum"]).stdout
}
