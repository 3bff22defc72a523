# Every field of a pod's spec, by the type that has it, in one of these classes:
#
#   modelled   simulated nodes, or the real control plane, do with it what a real cluster does
#   no-effect  it cannot change a pod's phase, readiness or timing, except through the program
#   assumed    it can, and we cannot tell how. A run reports the text for each workload that sets the field
#   types      its own fields are classified, under that type
#
# A test compares this with the API server's schema.

PodSpec:
  modelled: [activeDeadlineSeconds, affinity, hostNetwork, nodeName, nodeSelector, os, overhead, preemptionPolicy,
    priority, priorityClassName, readinessGates, resources, restartPolicy, schedulerName, schedulingGates, serviceAccount,
    serviceAccountName, terminationGracePeriodSeconds, tolerations, topologySpreadConstraints]
  no-effect: [automountServiceAccountToken, dnsConfig, dnsPolicy, enableServiceLinks, hostAliases, hostIPC, hostPID,
    hostname, hostnameOverride, imagePullSecrets, shareProcessNamespace, subdomain]
  assumed:
    ephemeralContainers: ephemeral containers are not started
    hostUsers: every node is taken to support user namespaces
    resourceClaims: no device driver runs, and a device that is allocated is taken to be ready at once
    runtimeClassName: every node is taken to have that runtime
    setHostnameAsFQDN: the full name is taken to fit in the 64 bytes of a hostname
  types: { containers: Container, initContainers: Container, securityContext: PodSecurityContext, volumes: Volume }

# An image is taken to exist. One with an invalid name, or that is never pulled, is reported.
Container:
  modelled: [envFrom, image, imagePullPolicy, name, ports, resizePolicy, restartPolicy, volumeDevices]
  no-effect: [args, command, stdin, stdinOnce, terminationMessagePath, terminationMessagePolicy, tty, workingDir]
  assumed:
    restartPolicyRules: the pod's restart policy decides in their place
  types:
    env: EnvVar
    lifecycle: Lifecycle
    livenessProbe: Probe
    readinessProbe: Probe
    resources: ResourceRequirements
    securityContext: SecurityContext
    startupProbe: Probe
    volumeMounts: VolumeMount

ResourceRequirements:
  # No container uses more than its limits.
  modelled: [limits, requests]
  no-effect: [claims]

EnvVar:
  no-effect: [name, value]
  types: { valueFrom: EnvVarSource }

EnvVarSource:
  modelled: [configMapKeyRef, secretKeyRef]
  no-effect: [fieldRef, resourceFieldRef]
  assumed:
    fileKeyRef: the file is taken to have that key

# Whatever it asks, a probe is taken to ask the program.
Probe:
  modelled: [exec, failureThreshold, grpc, httpGet, initialDelaySeconds, periodSeconds, successThreshold, tcpSocket,
    terminationGracePeriodSeconds, timeoutSeconds]

# A hook that does more than sleep is reported.
Lifecycle:
  modelled: [postStart, preStop]
  no-effect: [stopSignal]

VolumeMount:
  modelled: [name]
  no-effect: [mountPath, mountPropagation, readOnly, subPath, subPathExpr]
  assumed:
    recursiveReadOnly: every node is taken to support it

# Asking for a user other than root, without saying which, is reported.
SecurityContext:
  modelled: [runAsNonRoot, runAsUser]
  no-effect: [allowPrivilegeEscalation, capabilities, privileged, procMount, readOnlyRootFilesystem, runAsGroup,
    seLinuxOptions, windowsOptions]
  types: { appArmorProfile: AppArmorProfile, seccompProfile: SeccompProfile }

PodSecurityContext:
  modelled: [runAsNonRoot, runAsUser]
  no-effect: [fsGroup, fsGroupChangePolicy, runAsGroup, seLinuxChangePolicy, seLinuxOptions, supplementalGroups,
    windowsOptions]
  assumed:
    supplementalGroupsPolicy: every node is taken to support it
    sysctls: every kubelet is taken to allow them; a real one rejects a pod with an unsafe one
  types: { appArmorProfile: AppArmorProfile, seccompProfile: SeccompProfile }

AppArmorProfile:
  no-effect: [type]
  assumed:
    localhostProfile: every node is taken to have that profile

SeccompProfile:
  no-effect: [type]
  assumed:
    localhostProfile: every node is taken to have that profile

Volume:
  modelled: [configMap, ephemeral, name, persistentVolumeClaim, secret]
  no-effect: [downwardAPI, emptyDir]
  assumed:
    awsElasticBlockStore: &disk the disk is taken to be on any node at once, without being attached
    azureDisk: *disk
    cinder: *disk
    fc: *disk
    gcePersistentDisk: *disk
    iscsi: *disk
    photonPersistentDisk: *disk
    portworxVolume: *disk
    rbd: *disk
    scaleIO: *disk
    storageos: *disk
    vsphereVolume: *disk
    azureFile: &share the volume is taken to mount at once on any node
    cephfs: *share
    csi: *share
    flexVolume: *share
    flocker: *share
    gitRepo: *share
    glusterfs: *share
    image: *share
    nfs: *share
    quobyte: *share
    hostPath: every node is taken to have that path, and what a pod leaves there is not followed
  types: { projected: ProjectedVolumeSource }

ProjectedVolumeSource:
  no-effect: [defaultMode]
  types: { sources: VolumeProjection }

VolumeProjection:
  modelled: [configMap, secret]
  no-effect: [downwardAPI, serviceAccountToken]
  assumed:
    clusterTrustBundle: the bundle is taken to exist
    podCertificate: the certificate is taken to be issued at once
