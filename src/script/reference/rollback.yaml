- title: Rolling back
  entries:
    - name: checkpoint()
      gives: Mark
      text: |
        A mark for `rollback` and `changes_since`.
      example: |
        let mark = checkpoint();
        assert_eq(changes_since(mark), []);
    - name: rollback()
      text: |
        [Undoes](scripts.md#rolling-back) the script's changes since the mark, or all of them.
      example: |
        let mark = checkpoint();
        web.scale(1);
        rollback(mark);
        assert_eq(web.ready_replicas, 3);
    - name: changes_since()
      gives: Array
      text: |
        `#{ object, field, before, after }` for each label, annotation, taint or spec field that differs, whoever
        changed it. Fields read `labels.tier`, `taints.gpu:NoSchedule`, `spec.replicas`; a taint's values are strings.
      example: |
        let mark = checkpoint();
        web.scale(4);
        assert_matches(changes_since(mark), [#{ field: "spec.replicas", before: 3, after: 4 }]);
    - name: save()
      text: |
        Puts a value, or a handle's object, into the JSON report. A Secret's data is hidden.
      example: |
        save("web before the change", web);
