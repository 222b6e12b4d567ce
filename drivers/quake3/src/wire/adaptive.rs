//! The adaptive Huffman code that compresses the user info in `connect`.

use super::bits::BitWriter;

/// The node that stands for every byte that has not come yet.
const UNSEEN: usize = 0;

#[derive(Clone, Copy, Default)]
struct TreeNode {
    /// Its parent, and whether it is the right child.
    place: Option<(usize, bool)>,
    weight: u32,
    /// Its index in the ranking.
    rank: usize,
}

struct AdaptiveTree {
    nodes: Vec<TreeNode>,
    /// The nodes, lowest first.
    ranking: Vec<usize>,
    leaves: [Option<usize>; 256],
}

/// `text` must have under 65,536 bytes.
pub(crate) fn compress(text: &[u8]) -> Vec<u8> {
    let mut tree = AdaptiveTree {
        nodes: vec![TreeNode::default()],
        ranking: vec![UNSEEN],
        leaves: [None; 256],
    };
    let mut bits = BitWriter::default();
    for &byte in text {
        let leaf = tree.leaves[usize::from(byte)];
        tree.write_path(leaf.unwrap_or(UNSEEN), &mut bits);
        match leaf {
            Some(leaf) => tree.raise(leaf),
            None => {
                bits.raw(byte.reverse_bits().into(), 8);
                tree.add(byte);
            }
        }
    }
    [&(text.len() as u16).to_be_bytes()[..], &bits.finish()].concat()
}

impl AdaptiveTree {
    fn write_path(&self, node: usize, bits: &mut BitWriter) {
        if let Some((parent, is_right)) = self.nodes[node].place {
            self.write_path(parent, bits);
            bits.flag(is_right);
        }
    }

    fn add(&mut self, byte: u8) {
        let (leaf, inner) = (self.nodes.len(), self.nodes.len() + 1);
        let above = self.nodes[UNSEEN].place.replace((inner, false));
        self.nodes
            .extend([Some((inner, true)), above].map(|place| TreeNode {
                place,
                weight: 1,
                rank: 0,
            }));
        self.leaves[usize::from(byte)] = Some(leaf);
        self.ranking.splice(1..1, [leaf, inner]);
        for (rank, &node) in self.ranking.iter().enumerate() {
            self.nodes[node].rank = rank;
        }
        if let Some((parent, _)) = above {
            self.raise(parent);
        }
    }

    fn raise(&mut self, node: usize) {
        let TreeNode {
            place,
            weight,
            rank,
        } = self.nodes[node];
        let equals = self.ranking[rank..].iter().copied();
        let highest = equals.take_while(|&it| self.nodes[it].weight == weight);
        let highest = highest.last().unwrap_or(node);
        self.exchange_ranks(node, highest);
        if place.is_none_or(|(parent, _)| parent != highest) {
            self.nodes[node].place = std::mem::replace(&mut self.nodes[highest].place, place);
        }
        self.nodes[node].weight += 1;
        if let Some((parent, _)) = self.nodes[node].place {
            self.raise(parent);
            if self.nodes[parent].rank + 1 == self.nodes[node].rank {
                self.exchange_ranks(node, parent);
            }
        }
    }

    fn exchange_ranks(&mut self, a: usize, b: usize) {
        let ranks = (self.nodes[a].rank, self.nodes[b].rank);
        self.ranking.swap(ranks.0, ranks.1);
        (self.nodes[b].rank, self.nodes[a].rank) = ranks;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_known_user_info_gives_its_known_bytes() {
        let bytes = super::compress(br#""\name\anna\rate\25000\snaps\20""#);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(
            hex,
            "00204474b08b216cc794ff709c1c2e8b615a580f8676589c7bc621129501"
        );
    }
}
