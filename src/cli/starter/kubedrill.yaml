# Defaults for `kubedrill run`. Each key is the name of a long option (see `kubedrill run --help`),
# and the command line wins over this file.

# Fail a scenario that may have passed by accident, as with a selector that never matched.
strict: true

# The Kubernetes versions to run every scenario on.
# k8s: ["1.33", "1.34"]

# How many scenarios run at once.
# jobs: 2

# The real time that one scenario may take.
# timeout: 10m

# Reports, for CI and for people.
# junit: reports/junit.xml
# html: reports/report.html

# Write a runbook for each scenario into this folder.
# runbook: runbooks
