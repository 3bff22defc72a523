name: Set up kubedrill
description: Installs a release of kubedrill. On Linux it also fetches the control plane, and caches it.
inputs:
  version:
    description: The release, such as 0.1.0. By default, the version of the commit that this action is taken from.
  url:
    description: Where the release's files are. By default, in the releases of the repository that this action is taken from.
  k8s:
    description: The Kubernetes versions to fetch, such as 1.33,1.34. By default, kubedrill's default.
outputs:
  version:
    description: The version that was installed.
    value: ${{ steps.install.outputs.version }}
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        VERSION: ${{ inputs.version }}
        URL: ${{ inputs.url }}
        K8S: ${{ inputs.k8s }}
        REPOSITORY: ${{ github.action_repository || github.repository }}
      run: bash "$GITHUB_ACTION_PATH/install"
    - id: cache
      if: runner.os == 'Linux'
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.install.outputs.cache-key }}
        path: ${{ steps.install.outputs.cache }}
    - if: runner.os == 'Linux'
      shell: bash
      env:
        K8S: ${{ inputs.k8s }}
      run: kubedrill fetch ${K8S:+--k8s "$K8S"}
    # Saved at once, since a job that fails later would save nothing.
    - if: runner.os == 'Linux' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.cache.outputs.cache-primary-key }}
        path: ${{ steps.install.outputs.cache }}
