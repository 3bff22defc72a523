# A stand-in for an ingress controller: it follows one annotation, here its own, and logs what it makes of it.
apiVersion: v1
kind: Pod
metadata:
  name: proxy
  annotations:
    example.com/read-timeout: "60"
spec:
  containers:
    - name: proxy
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          trap "exit 0" TERM
          while :; do
            value=$(cat /settings/read-timeout)
            if [ "$value" != "$seen" ]; then
              case $value in
                '' | *[!0-9]*) echo "error: $value is not a number of seconds" ;;
                *) echo "read timeout is now $value" ;;
              esac
              seen=$value
            fi
            sleep 1
          done
      volumeMounts:
        - name: settings
          mountPath: /settings
  volumes:
    - name: settings
      downwardAPI:
        items:
          - path: read-timeout
            fieldRef:
              fieldPath: metadata.annotations['example.com/read-timeout']
