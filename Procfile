planner: nodeops run planner
providers: nodeops run providers
beat: nodeops run beat
web: nodeops run web
