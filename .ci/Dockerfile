# .ci/image collects the files for this.
FROM scratch
ADD debian.tar /
COPY bin/ /usr/local/bin/
COPY cache/ /var/cache/kubedrill/
COPY doc/ /usr/share/doc/kubedrill/
ENV PATH=/usr/local/bin:/usr/bin:/bin HOME=/tmp KUBEDRILL_CACHE=/var/cache/kubedrill

# The first run saves etcd's initial data, which makes later starts faster. The modes let any user fetch another version.
RUN kubedrill init /tmp/suite && cd /tmp/suite && kubedrill run && cd / && rm -r /tmp/suite \
    && install -d /work && chmod 1777 /work /var/cache/kubedrill

USER 65534:65534
WORKDIR /work
# tini collects the processes that a scenario's exec() leaves behind.
ENTRYPOINT ["tini", "--", "kubedrill"]
CMD ["--help"]
