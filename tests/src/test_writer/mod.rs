//! Writes valid codestreams with the features that jphast's encoder never uses: quality layers, several HT sets, COC,
//! RGN, POC, PPM, PPT, EPH and interleaved tile-parts.

mod blocks;
pub mod boxes;
pub mod markers;
mod packets;

use crate::images::TestImage;
use crate::random::choose;
use crate::streaming::make_config;
use fastrand::Rng;
use jphast::{Container, Framing, Order, Settings};
use jphast_core::Codestream;
use jphast_core::internal::tile::{CodingParameters, Tile, build_resolutions};
use markers::{COC, COD, EOC, EPH, PLT, POC, PPM, PPT, RGN, SOD, SOP, SOT, TLM, make_segment, read_segment_len};
use packets::{Packet, Volume};

#[derive(Clone, Copy, PartialEq)]
enum PacketHeaderLocation {
    InBitStream,
    Ppm,
    Ppt,
}

struct CodestreamWriter {
    rng: Rng,
    layer_count: u16,
    header_location: PacketHeaderLocation,
    has_sop: bool,
    has_eph: bool,
    has_plt: bool,
    component_count: u16,
}

struct MainHeader {
    /// SOC and all marker segments except COD, COC and RGN.
    common: Vec<u8>,
    /// The COD, COC and RGN segments that describe the packets.
    coding_style: Vec<u8>,
    /// A COD segment with other parameters, for a main header whose tiles all override it.
    overridden_cod: Vec<u8>,
}

struct TilePart {
    tile_index: u16,
    /// The bytes after the SOT segment.
    bytes: Vec<u8>,
    /// The packet headers, if they are not in the bit stream.
    packed_headers: Vec<u8>,
}

/// Encodes `image` with `settings`, using further features that depend only on `seed`. The codestream decodes to the
/// same samples as the one from jphast's encoder.
pub fn write_random_codestream(image: &TestImage, settings: &Settings, seed: u64) -> Vec<u8> {
    use PacketHeaderLocation::{InBitStream, Ppm, Ppt};
    let mut rng = Rng::with_seed(seed);
    let mut writer = CodestreamWriter {
        layer_count: choose(&mut rng, &[1, 1, 2, 10]),
        header_location: choose(&mut rng, &[InBitStream, InBitStream, Ppm, Ppt]),
        has_sop: rng.bool(),
        has_eph: rng.bool(),
        has_plt: rng.bool(),
        component_count: image.format().components.len() as u16,
        rng,
    };
    let header = writer.write_main_header(image, settings);
    let header_only = [&header.common[..], &header.coding_style, &SOT.to_be_bytes()].concat();
    let codestream = Codestream::open(&header_only).unwrap();
    let parameters = codestream.defaults();
    let tiles_override_style = writer.rng.bool();
    let tile_style = if tiles_override_style { &header.coding_style[..] } else { &[] };
    let main_volumes = writer.choose_volumes(settings.order);

    let mut tiles = Vec::new();
    for tile_index in 0..parameters.grid().tile_count() as u32 {
        let tile_volumes = writer.rng.bool().then(|| writer.choose_volumes(settings.order));
        let tile_volumes = tile_volumes.filter(|volumes| volumes.len() > 1).unwrap_or_default();
        let resolutions: Vec<_> = build_resolutions(parameters, tile_index).collect();
        let tile = Tile::new(parameters, tile_index, &resolutions);
        let blocks = blocks::encode_blocks(image, &tile, writer.layer_count, &mut writer.rng);
        let volumes = if tile_volumes.is_empty() { &main_volumes } else { &tile_volumes };
        let packets = packets::write_packets(&tile, &blocks, writer.layer_count, volumes);
        tiles.push(writer.write_tile(tile_index as u16, tile_style, &tile_volumes, &packets));
    }
    let main_style = if tiles_override_style { header.overridden_cod } else { header.coding_style };
    let poc = if main_volumes.len() > 1 { writer.write_poc(&main_volumes) } else { Vec::new() };
    [header.common, main_style, poc, writer.interleave_tile_parts(tiles)].concat()
}

impl CodestreamWriter {
    /// A component index has two bytes if there are more than 256 components.
    fn encode_component_index(&self, index: u16) -> Vec<u8> {
        if self.component_count > 256 { index.to_be_bytes().into() } else { vec![index as u8] }
    }

    /// Takes the encoder's main header, and replaces its coding style.
    fn write_main_header(&mut self, image: &TestImage, settings: &Settings) -> MainHeader {
        // Offsets in the body of COD (T.800 A.6.1).
        const SCOD: usize = 0;
        const LAYERS: usize = 2;
        const LEVELS: usize = 5;
        const BLOCK_STYLE: usize = 8;
        const WAVELET: usize = 9;
        const PRECINCTS: usize = 10;

        let settings = Settings { container: Container::Codestream, framing: Framing::default(), ..settings.clone() };
        let config = make_config(image, &settings);
        let mut common = vec![0; 1 << 17];
        let mut output = &mut common[..];
        config.start_codestream(&mut output).unwrap();
        let unused_len = output.len();
        common.truncate(common.len() - unused_len);

        // COD follows SOC, SIZ and CAP. If one component is lossless, its COC comes next.
        let cap_offset = 2 + read_segment_len(&common, 2);
        let cod_offset = cap_offset + read_segment_len(&common, cap_offset);
        let mut remove_segment =
            || common.drain(cod_offset..cod_offset + read_segment_len(&common, cod_offset)).collect::<Vec<_>>();
        let overridden_cod = remove_segment();
        if config.lossless_component_index().is_some() {
            remove_segment();
        }

        let mut cod = overridden_cod[4..].to_vec();
        cod[SCOD] |= u8::from(self.has_sop) << 1 | u8::from(self.has_eph) << 2;
        cod[LAYERS..LAYERS + 2].copy_from_slice(&self.layer_count.to_be_bytes());
        let vertically_causal = self.rng.u8(..2);
        cod[BLOCK_STYLE] |= vertically_causal << 3;
        let mut coding_style = make_segment(COD, &cod);
        for (index, component) in (0..).zip(config.tile_components()) {
            let index = self.encode_component_index(index);
            let block_width_code = self.rng.u8(..3);
            let block_height_code = self.rng.u8(..3);
            let wavelet = component.style.reversible.into();
            if self.rng.u8(..4) == 0 || wavelet != cod[WAVELET] {
                let fields =
                    [cod[SCOD] & 1, cod[LEVELS], block_width_code, block_height_code, cod[BLOCK_STYLE], wavelet];
                coding_style.extend(make_segment(COC, &[&index[..], &fields, &cod[PRECINCTS..]].concat()));
            }
            // The shift must be at least the number of bit-planes of every subband.
            let roi_shift = component.format.depth + 7;
            if self.rng.u8(..4) == 0 && 2 * roi_shift < 31 && component.style.reversible {
                coding_style.extend(make_segment(RGN, &[&index[..], &[0, roi_shift]].concat()));
            }
        }
        MainHeader { common, coding_style, overridden_cod }
    }

    /// Returns either one volume in `default_order`, or several of which the last covers all remaining packets.
    fn choose_volumes(&mut self, default_order: Order) -> Vec<Volume> {
        let rng = &mut self.rng;
        let choose_volume = |_| {
            let first_resolution = rng.u8(..4);
            let first_component = rng.u16(..self.component_count);
            Volume {
                resolutions: first_resolution..first_resolution + rng.u8(1..5),
                components: first_component..rng.u16(first_component + 1..=self.component_count),
                layer_end: rng.u16(1..=self.layer_count + 1),
                order: choose(rng, &Order::ALL),
            }
        };
        let mut volumes: Vec<_> = (0..4).map(choose_volume).collect();
        volumes.truncate(rng.usize(..2) * rng.usize(..5));
        let order = volumes.first().map_or(default_order, |first| Order::ALL[(first.order as usize + 1) % 5]);
        let components = 0..self.component_count;
        volumes.push(Volume { resolutions: 0..33, components, layer_end: self.layer_count, order });
        volumes
    }

    /// Returns a POC segment, or no bytes if `volumes` is empty.
    fn write_poc(&self, volumes: &[Volume]) -> Vec<u8> {
        let mut body = Vec::new();
        for volume in volumes {
            body.push(volume.resolutions.start);
            body.extend(self.encode_component_index(volume.components.start));
            body.extend(volume.layer_end.to_be_bytes());
            body.push(volume.resolutions.end);
            body.extend(self.encode_component_index(volume.components.end));
            body.push(volume.order as u8);
        }
        if body.is_empty() { body } else { make_segment(POC, &body) }
    }

    /// Splits `headers` into PPM or PPT segments, and writes those in reverse index order.
    fn write_packed_headers(&mut self, marker: u16, headers: &[u8]) -> Vec<u8> {
        let chunk_len = self.rng.usize(1..2000).max(headers.len() / 200 + 1);
        let chunks = headers.chunks(chunk_len).enumerate();
        chunks.rev().flat_map(|(index, chunk)| make_segment(marker, &[&[index as u8], chunk].concat())).collect()
    }

    /// Distributes `packets` over one to four tile-parts, some of which may be empty.
    fn write_tile(&mut self, tile_index: u16, style: &[u8], volumes: &[Volume], packets: &[Packet]) -> Vec<TilePart> {
        let mut ends: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.rng.usize(..=packets.len())).collect();
        ends.push(packets.len());
        ends.sort_unstable();
        // A volume may be signalled in a later tile-part if none of its packets comes earlier.
        let deferred_count = if ends[0] == 0 && ends.len() > 1 { volumes.len() / 2 } else { 0 };
        let (first_volumes, deferred_volumes) = volumes.split_at(volumes.len() - deferred_count);
        let mut headers =
            [[style, &self.write_poc(first_volumes)].concat(), self.write_poc(deferred_volumes)].into_iter();
        let mut tile_parts = Vec::new();
        let mut start = 0;
        for end in ends {
            let header = headers.next().unwrap_or_default();
            tile_parts.push(self.write_tile_part(tile_index, header, start, &packets[start..end]));
            start = end;
        }
        tile_parts
    }

    fn write_tile_part(
        &mut self,
        tile_index: u16,
        mut header: Vec<u8>,
        first_packet_index: usize,
        packets: &[Packet],
    ) -> TilePart {
        let mut bit_stream = Vec::new();
        let mut packed_headers = Vec::new();
        let mut plt_entries = Vec::new();
        for (packet_index, packet) in (first_packet_index..).zip(packets) {
            let start = bit_stream.len();
            // SOP is optional for each packet.
            if self.has_sop && self.rng.u8(..8) > 0 {
                bit_stream.extend(make_segment(SOP, &(packet_index as u16).to_be_bytes()));
            }
            let is_packed = self.header_location != PacketHeaderLocation::InBitStream;
            let header_output = if is_packed { &mut packed_headers } else { &mut bit_stream };
            header_output.extend(&packet.header);
            if self.has_eph {
                header_output.extend(EPH.to_be_bytes());
            }
            bit_stream.extend(&packet.body);
            let len = bit_stream.len() - start;
            plt_entries.push([len >> 14 | 128, len >> 7 | 128, len & 127].map(|group| group as u8));
        }
        // Some tile-parts omit PLT although others have it.
        if self.has_plt && first_packet_index % 8 != 7 {
            for (index, entries) in plt_entries.chunks(5000).enumerate() {
                header.extend(make_segment(PLT, &[&[index as u8], entries.as_flattened()].concat()));
            }
        }
        if self.header_location == PacketHeaderLocation::Ppt {
            header.extend(self.write_packed_headers(PPT, &packed_headers));
        }
        TilePart { tile_index, bytes: [&header[..], &SOD.to_be_bytes(), &bit_stream].concat(), packed_headers }
    }

    /// Returns PPM and TLM if they are used, the tile-parts of `tiles` in a random interleaving, and EOC.
    fn interleave_tile_parts(&mut self, mut tiles: Vec<Vec<TilePart>>) -> Vec<u8> {
        const SOT_LEN: u32 = 12;
        let mut ppm_body = Vec::new();
        // Ztlm, and Stlm for 16-bit tile indices and 32-bit lengths.
        let mut tlm_body = vec![0, 0x60];
        let mut body = Vec::new();
        let mut part_counts = vec![0u8; tiles.len()];
        while !tiles.is_empty() {
            let chosen_index = self.rng.usize(..tiles.len());
            let TilePart { tile_index, bytes, packed_headers } = tiles[chosen_index].remove(0);
            tiles.retain(|tile_parts| !tile_parts.is_empty());
            let index_and_len = [&tile_index.to_be_bytes()[..], &(bytes.len() as u32 + SOT_LEN).to_be_bytes()].concat();
            let part_count = &mut part_counts[usize::from(tile_index)];
            body.extend(make_segment(SOT, &[&index_and_len[..], &[*part_count, 0]].concat()));
            body.extend(bytes);
            *part_count += 1;
            tlm_body.extend(index_and_len);
            ppm_body.extend((packed_headers.len() as u32).to_be_bytes());
            ppm_body.extend(packed_headers);
        }
        let has_ppm = self.header_location == PacketHeaderLocation::Ppm;
        let ppm = if has_ppm { self.write_packed_headers(PPM, &ppm_body) } else { Vec::new() };
        let tlm = if self.rng.bool() { make_segment(TLM, &tlm_body) } else { Vec::new() };
        [ppm, tlm, body, EOC.to_be_bytes().into()].concat()
    }
}
