"""A KV connector that finds the first block of a prompt elsewhere, if its request asks for that.

With {"remote": "lost"} the block never comes.
"""

from dataclasses import dataclass

from vllm.distributed.kv_transfer.kv_connector.v1 import base

REMOTE_TOKENS = 16


@dataclass
class Loads(base.KVConnectorMetadata):
    #: Whether each request's load will succeed, by id.
    loading: dict[str, bool]


class FakeConnector(base.KVConnectorBase_V1):
    start_load_kv = wait_for_layer_load = save_kv_layer = wait_for_save = None
    loading = ()

    def get_num_new_matched_tokens(self, request, num_computed_tokens):
        return (REMOTE_TOKENS, True) if request.kv_transfer_params else (0, False)

    def update_state_after_alloc(self, request, blocks, num_external_tokens):
        if num_external_tokens:
            self.loading += ((request.request_id, request.kv_transfer_params["remote"] != "lost"),)

    def build_connector_meta(self, scheduler_output):
        loads, self.loading = Loads(dict(self.loading)), ()
        return loads
