def test_zero_nodes_to_a_job_and_back_twice_over_on_the_same_names(make_cluster):
    cluster = make_cluster()
    cluster.wait_parked("n1", "n2")
    assert cluster.power.journal() == []
    for wave in (1, 2):
        job = cluster.occupy(None, "--nodes=2")
        cluster.wait(lambda: cluster.get("/status")["nodes"]["busy"] == 2)
        cluster.finish(job)
        cluster.wait_parked("n1", "n2")
        assert cluster.restarts(job) == 0
        assert cluster.switched("n1") == cluster.switched("n2") == ["on", "off"] * wave
